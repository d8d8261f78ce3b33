"""Position encodings."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet.layers.features import FeatureMap

_TEMPERATURE = 10_000


def cell_grid(features: FeatureMap, within: float = 0.5) -> Float[Array, "height width 2"]:
    """The x and y, in cells, of the point that lies `within` of the way across each cell."""
    _, height, width, _ = features.values.shape
    return jnp.stack(jnp.meshgrid(jnp.arange(width), jnp.arange(height)), -1) + within


def sine_encoding(fractions: Float[Array, "..."], channels: int) -> Float[Array, "... channels"]:
    """Sines and cosines in turn. From 0 to 1 is one turn of the fastest wave."""
    frequencies = 2 * jnp.pi / _TEMPERATURE ** (jnp.arange(channels // 2) / (channels // 2))
    angles = fractions[..., None] * frequencies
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
