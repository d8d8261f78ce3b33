"""DINOv2's vision transformer, at any resolution."""

import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet.backbones.base import Backbone
from jaxdet.config import part, require, require_positive
from jaxdet.layers.attention import Attention
from jaxdet.layers.dense import Linear, Mlp, gelu
from jaxdet.layers.features import FeatureMap, join_levels
from jaxdet.layers.norms import LayerNorm
from jaxdet.layers.tokens import Tokens
from jaxdet.precision import exact
from jaxdet.remat import recomputable
from jaxdet.structures import Images

_EPSILON = 1e-6
_SMALL = nn.initializers.normal(0.02)
_CUBIC = -0.75  # PyTorch's, where `jax.image` has -0.5


class Stem(nn.Module):
    """Patches at the image's edge are filled with zeros.

    `span` says over how many patches the positions stretch, given the unpadded image's own.
    """

    width: int
    patch: int
    grid: int
    span: Callable[[Int[Array, "batch 2"]], Int[Array, "batch 2"]] = lambda sizes: sizes

    @nn.compact
    def __call__(self, x: FeatureMap) -> tuple[FeatureMap, Tokens]:
        (batch, height, width, _), side = x.values.shape, self.patch
        pixels = jnp.pad(x.masked, ((0, 0), (0, -height % side), (0, -width % side), (0, 0)))
        rows, columns = math.ceil(height / side), math.ceil(width / side)
        patches = pixels.reshape(batch, rows, side, columns, side * 3).swapaxes(2, 3)
        embedded = Linear(self.width, name="patches")(patches.reshape(batch, rows, columns, -1))
        cells = x.with_values(embedded, side)

        table = self.param("positions", _SMALL, (self.grid, self.grid, self.width))
        down, across = (
            _bicubic(self.grid, self.span(cells.sizes)[:, axis], length)
            for axis, length in enumerate((rows, columns))
        )
        with exact():
            positions = jnp.einsum("byi,bxj,ijc->byxc", down, across, table)
        first = jnp.tile(self.param("class_token", _SMALL, (self.width,)), (batch, 1, 1))
        content = jnp.concatenate([first, join_levels([embedded + positions])], axis=1)
        valid = jnp.pad(join_levels([cells.valid]), ((0, 0), (1, 0)), constant_values=True)
        return cells, Tokens(content, jnp.zeros(()), valid)


class Block(nn.Module):
    """Each branch has a learned scale for each channel, unless `initial_scale` is None."""

    heads: int
    activation: Callable[[Array], Array] = gelu
    epsilon: float = _EPSILON
    initial_scale: float | None = 1.0

    @nn.compact
    @recomputable
    def __call__(self, tokens: Tokens) -> Tokens:
        x, width = tokens.content, tokens.content.shape[-1]
        norm = partial(LayerNorm, epsilon=self.epsilon)
        attention_scale, mlp_scale = self._scale("attention", width), self._scale("mlp", width)
        normed = tokens._replace(content=norm(name="attention_norm")(x))
        x += attention_scale * Attention(self.heads, 0, name="attention")(normed, normed, False)
        mlp = Mlp((4 * width,), width, activation=self.activation, name="mlp")
        return tokens._replace(content=x + mlp_scale * mlp(norm(name="mlp_norm")(x)))

    def _scale(self, branch: str, width: int) -> Float[Array, " width"] | int:
        if self.initial_scale is None:
            return 1
        return self.param(f"{branch}_scale", nn.initializers.constant(self.initial_scale), (width,))


@part
class VisionTransformer(Backbone):
    """One feature map after each stage of blocks, all at a stride of `patch`.

    Positions are learned on a `grid` of patches, and interpolated to each image's own.
    """

    width: int = 384
    heads: int = 6
    depths: tuple[int, ...] = (3, 3, 3, 3)
    patch: int = 14
    grid: int = 37

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "patch", "grid")
        require(self.width % self.heads == 0, "backbone.width must be a multiple of its heads.")
        super().__post_init__()

    @property
    def published_weights(self) -> str | None:
        return next((n for n, make in _PUBLISHED.items() if make() == self), None)

    @nn.compact
    def __call__(self, images: Images) -> list[FeatureMap]:
        cells, tokens = Stem(self.width, self.patch, self.grid, name="stem")(FeatureMap.of(images))
        norm, stages = LayerNorm(epsilon=_EPSILON, name=f"stage{len(self.depths) + 1}_norm"), []
        for stage, depth in enumerate(self.depths, 1):
            for index in range(depth):
                tokens = Block(self.heads, name=f"stage{stage}_{index}")(tokens)
            stages.append(
                cells.with_values(norm(tokens.content[:, 1:]).reshape(cells.values.shape))
            )
        return stages


def _bicubic(
    known: int, wanted: Int[Array, " batch"], length: int
) -> Float[Array, "batch length known"]:
    """The matrix that resamples `known` values to each image's `wanted`, repeating the end ones."""
    places = (jnp.arange(length) + 0.5) * known / wanted[:, None] - 0.5
    sources = jnp.arange(-2, known + 2)
    gap = abs(places[..., None] - sources)
    near = ((_CUBIC + 2) * gap - (_CUBIC + 3)) * gap**2 + 1
    far = _CUBIC * (gap - 1) * (gap - 2) ** 2
    weights = jnp.where(gap <= 1, near, jnp.where(gap < 2, far, 0))
    return jnp.zeros((*places.shape, known)).at[..., sources.clip(0, known - 1)].add(weights)


@part
def dinov2_small() -> VisionTransformer:
    return VisionTransformer()


@part
def dinov2_base() -> VisionTransformer:
    return VisionTransformer(width=768, heads=12)


_PUBLISHED = {"facebook/dinov2-small": dinov2_small, "facebook/dinov2-base": dinov2_base}
