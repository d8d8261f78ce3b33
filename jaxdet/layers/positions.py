"""Position encodings."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet.layers.features import FeatureMap


def cell_centres(features: FeatureMap) -> Float[Array, "height width 2"]:
    """The x and y of each cell's centre, in canvas pixels."""
    _, height, width, _ = features.values.shape
    return (
        jnp.stack(jnp.meshgrid(jnp.arange(width), jnp.arange(height)), -1) + 0.5
    ) * features.stride


def sine_positions(
    features: FeatureMap, channels: int, temperature: float = 10_000
) -> Float[Array, "batch height width channels"]:
    """DETR's encoding of y, then x. The unpadded image spans one turn of the fastest wave."""
    batch, height, width, _ = features.values.shape
    frequencies = 2 * jnp.pi / temperature ** (jnp.arange(channels // 4) / (channels // 4))

    def waves(cells: int, size: Array) -> Float[Array, "batch cells channels/2"]:
        angles = (jnp.arange(1, cells + 1) / size[:, None])[..., None] * frequencies
        return jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1).reshape(batch, cells, -1)

    y, x = waves(height, features.sizes[:, 0]), waves(width, features.sizes[:, 1])
    return jnp.concatenate(jnp.broadcast_arrays(y[:, :, None], x[:, None, :]), axis=-1)
