"""Feature maps that know where their image ends."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxdet import portable
from jaxdet.structures import Images

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class FeatureMap(NamedTuple):
    values: Float[Array, "batch height width channels"]
    sizes: Int[Array, "batch 2"]
    stride: int

    @classmethod
    def of(
        cls,
        images: Images,
        means: Sequence[float] = IMAGENET_MEAN,
        stds: Sequence[float] = IMAGENET_STD,
    ) -> FeatureMap:
        """Pixels, normalised."""
        pixels, mean, std = images.pixels, jnp.array(means), jnp.array(stds)
        if portable.plain.value:  # onnxruntime is slow to broadcast along so short an axis
            mean, std = (jnp.tile(x, (pixels.shape[2], 1)) for x in (mean, std))
        return cls((pixels / 255 - mean) / std, images.sizes, 1)

    @property
    def valid(self) -> Bool[Array, "batch height width"]:
        _, height, width, _ = self.values.shape
        rows, columns = (
            jnp.arange(height) < self.sizes[:, :1],
            jnp.arange(width) < self.sizes[:, 1:],
        )
        return rows[:, :, None] & columns[:, None, :]

    @property
    def masked(self) -> Float[Array, "batch height width channels"]:
        """Zero beyond the image, so that a window sees there what it would see with no canvas."""
        if portable.plain.value:  # onnxruntime selects several times slower than it multiplies
            return self.values * self.valid[..., None]
        return jnp.where(self.valid[..., None], self.values, 0)

    def halved(self) -> FeatureMap:
        """The mean of each 2x2 cells, or of those among them that are on the image."""

        def sums(values: Float[Array, "batch h w c"]) -> Float[Array, "batch h/2 w/2 c"]:
            batch, height, width, channels = values.shape
            even = jnp.pad(values, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)))
            return even.reshape(batch, -1, 2, (width + 1) // 2, 2, channels).sum((2, 4))

        counts = sums(self.valid[..., None].astype(self.values.dtype))
        return self.with_values(sums(self.masked) / counts.clip(min=1), stride=2)

    def folded(self) -> FeatureMap:
        """Each 2x2 cells as one, with their channels side by side."""
        batch, height, width, channels = self.values.shape
        even = jnp.pad(self.masked, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)))
        pairs = even.reshape(batch, -1, 2, (width + 1) // 2, 2 * channels).swapaxes(2, 3)
        return self.with_values(pairs.reshape(*pairs.shape[:3], -1), stride=2)

    def map(self, function: Callable[[Array], Array]) -> FeatureMap:
        return self.with_values(function(self.values))

    def with_values(self, values: Float[Array, "batch h w c"], stride: int = 1) -> FeatureMap:
        """The output of a layer that had this map as input."""
        sizes = lax.div(self.sizes + stride - 1, stride) if stride > 1 else self.sizes
        return FeatureMap(values, sizes, self.stride * stride)


def join_levels(
    levels: Sequence[Shaped[Array, "batch h w *rest"]],
) -> Shaped[Array, "batch cells *rest"]:
    """The cells of all levels in one list, level by level and row by row."""
    return jnp.concatenate([x.reshape(len(x), -1, *x.shape[3:]) for x in levels], axis=1)


def for_each_cell(
    per_level: Shaped[Array, " levels *rest"], shapes: Sequence[tuple[int, ...]]
) -> Shaped[Array, " cells *rest"]:
    """Repeats each level's entry for its cells, in the order of `join_levels`."""
    pairs = zip(per_level, shapes, strict=True)
    return jnp.concatenate(
        [jnp.broadcast_to(x, (math.prod(shape), *x.shape)) for x, shape in pairs]
    )
