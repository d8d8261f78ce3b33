"""Position encodings."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdet.layers.features import FeatureMap

_TEMPERATURE = 10_000


def cell_grid(features: FeatureMap, within: float = 0.5) -> Float[Array, "height width 2"]:
    """The x and y, in cells, of the point that lies `within` of the way across each cell."""
    _, height, width, _ = features.values.shape
    return jnp.stack(jnp.meshgrid(jnp.arange(width), jnp.arange(height)), -1) + within


def frequencies(channels: int) -> Float[np.ndarray, " channels/2"]:
    return 2 * np.pi / _TEMPERATURE ** (np.arange(channels // 2) / (channels // 2))


def sine_encoding(fractions: Float[Array, "..."], channels: int) -> Float[Array, "... channels"]:
    """Sines and cosines in turn. From 0 to 1 is one turn of the fastest wave."""
    angles = fractions[..., None] * frequencies(channels)
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1).reshape(*fractions.shape, channels)


def sine_positions(
    features: FeatureMap, within: float = 1.0
) -> Float[Array, "batch height width channels"]:
    """Encodes y, then x, as fractions of the unpadded image. DETR takes each cell's far edge."""
    _, height, width, channels = features.values.shape
    y, x = (
        sine_encoding((jnp.arange(cells) + within) / features.sizes[:, axis, None], channels // 2)
        for axis, cells in enumerate((height, width))
    )
    return jnp.concatenate(jnp.broadcast_arrays(y[:, :, None], x[:, None, :]), axis=-1)


def cell_positions(features: FeatureMap) -> Float[Array, "height width channels"]:
    """RT-DETR's: the sines and the cosines of the row's number, then those of the column's."""
    quarter = features.values.shape[-1] // 4
    angles = cell_grid(features, 0)[..., ::-1, None] / _TEMPERATURE ** (
        jnp.arange(quarter) / quarter
    )
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1).reshape(*angles.shape[:2], -1)
