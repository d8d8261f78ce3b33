"""Deformable attention as one gather, for autodiff to differentiate."""

import jax.numpy as jnp
import numpy as np


def plain_gather(value, level_shapes, locations, weights):
    batch, _, heads, _ = value.shape
    heights, widths = np.array(level_shapes).T[:, :, None, None]
    starts = np.cumsum(heights * widths, axis=0) - heights * widths
    x, y = locations[..., :1] * widths - 0.5, locations[..., 1:] * heights - 0.5
    right, down = np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])
    column, row = jnp.floor(x) + right, jnp.floor(y) + down
    shares = jnp.where(right, x % 1, 1 - x % 1) * jnp.where(down, y % 1, 1 - y % 1)
    inside = (column >= 0) & (column < widths) & (row >= 0) & (row < heights)
    cells = jnp.where(inside, starts + row * widths + column, 0).astype(int)
    corners = value[
        np.arange(batch).reshape(-1, 1, 1, 1, 1, 1), cells, np.arange(heads).reshape(-1, 1, 1, 1)
    ]
    summed = (corners * (weights[..., None] * shares * inside)[..., None]).sum((3, 4, 5))
    return summed.reshape(*weights.shape[:2], -1)
