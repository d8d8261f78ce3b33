"""Multi-scale deformable attention: weighted sums of bilinear samples."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxdet.ops.kernels import run_batch
from jaxdet.ops.table_sums import weighted_sums

# One long last axis, which is what XLA vectorises.
PerSample = Float[Array, "batch queries heads*levels*points"]


def deformable_attention(
    value: Float[Array, "batch cells heads depth"],
    level_shapes: Sequence[Sequence[int]],
    locations: Float[Array, "batch queries heads levels points 2"],
    weights: Float[Array, "batch queries heads levels points"],
) -> Float[Array, "batch queries heads*depth"]:
    """`value` lists each level's cells row by row, and `level_shapes` are static (height, width).

    Locations are x and y from 0 to 1 across a level. Values sit at the centres of cells, and are
    zero outside. Sampling is done in float32.
    """
    shapes = tuple((int(height), int(width)) for height, width in level_shapes)
    fits = value.ndim == 4 and locations.ndim == 6 and locations.shape == (*weights.shape, 2)
    length = sum(height * width for height, width in shapes)
    if not fits or (len(weights), length, *weights.shape[2:4]) != (*value.shape[:3], len(shapes)):
        raise ValueError(
            "deformable_attention takes value [batch, cells, heads, depth], locations [batch, "
            "queries, heads, levels, points, 2] and weights to match, not "
            f"{value.shape}, {locations.shape} and {weights.shape} for levels {shapes}."
        )
    (batch, queries, heads, *_), depth = weights.shape, value.shape[-1]
    if not (value.size and weights.size):
        return jnp.zeros((batch, queries, heads * depth), value.dtype)

    heights, widths = np.array(shapes).T
    height, width, first = (
        np.broadcast_to(each[..., None], weights.shape[2:]).ravel().astype(np.int32)
        for each in (heights, widths, np.cumsum([0, *(heights * widths)[:-1]]))
    )
    x, y, weights = (
        jnp.asarray(each, jnp.float32).reshape(batch, queries, -1)
        for each in (*jnp.unstack(locations, axis=-1), weights)
    )
    x, y = x * width - 0.5, y * height - 0.5
    # XLA may compute a place twice and round it differently, pairing one cell with the next one's
    # share. So there is one floor, behind a kernel's boundary on a CPU and a barrier elsewhere.
    left, top = run_batch(lax.stop_gradient((x, y)), cpu=_floors, default=_floors)
    across, down = _neighbours(x, left, width), _neighbours(y, top, height)
    cells = [column + row * width + first for row, _ in down for column, _ in across]
    shares = [weights * vertical * horizontal for _, vertical in down for _, horizontal in across]
    sums = weighted_sums(jnp.asarray(value, jnp.float32), cells, shares)
    return sums.reshape(batch, queries, -1).astype(jnp.result_type(value))


def _floors(places: tuple[PerSample, ...]) -> list[PerSample]:
    return lax.optimization_barrier([jnp.floor(each) for each in places])


def _neighbours(
    place: PerSample, before: PerSample, size: Int[np.ndarray, " samples"]
) -> list[tuple[Array, PerSample]]:
    """Along one axis, the cells before and after a place, each with its share."""
    return [
        (cell.clip(0, size - 1).astype(np.int32), jnp.where((cell >= 0) & (cell < size), share, 0))
        for cell, share in ((before, 1 - (place - before)), (before + 1, place - before))
    ]
