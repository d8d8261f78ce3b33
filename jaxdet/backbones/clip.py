"""CLIP's two towers, as OWL-ViT uses them."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet.backbones.base import Backbone
from jaxdet.backbones.vit import Block, Stem
from jaxdet.config import part, require, require_positive
from jaxdet.layers.dense import quick_gelu
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import EPSILON, LayerNorm
from jaxdet.layers.tokens import Tokens
from jaxdet.structures import Images

MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)

_Block = partial(Block, activation=quick_gelu, epsilon=EPSILON, initial_scale=None)
_SMALL = nn.initializers.normal(0.02)


@part
class ClipVision(Backbone):
    """One feature map, of patches multiplied by the class token. ViT-B/32 by default."""

    width: int = 768
    heads: int = 12
    depth: int = 12
    patch: int = 32
    grid: int = 24

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "depth", "patch", "grid")
        require(self.width % self.heads == 0, "backbone.width must be a multiple of its heads.")
        super().__post_init__()

    @nn.nowrap
    def span(self, sizes: Int[Array, "batch 2"]) -> Int[Array, "batch 2"]:
        """In patches, the square at whose top left an image lies, as it did in OWL-ViT's training.

        Stretching the positions over a small or oblong image instead costs up to half of the AP.
        """
        return jnp.tile(sizes.max(-1, keepdims=True).clip(min=self.grid), 2)

    @nn.compact
    def __call__(self, images: Images) -> list[FeatureMap]:
        stem = Stem(self.width, self.patch, self.grid, self.span, name="stem")
        cells, tokens = stem(FeatureMap.of(images, MEAN, STD))
        tokens = tokens._replace(content=LayerNorm(name="first_norm")(tokens.content))
        for index in range(self.depth):
            tokens = _Block(self.heads, name=f"layer{index}")(tokens)
        x = LayerNorm(name="last_norm")(tokens.content)
        return [cells.with_values((x[:, 1:] * x[:, :1]).reshape(cells.values.shape))]


@part
class ClipText(nn.Module):
    """Each token attends to its own phrase so far, so a phrase's last token embeds all of it."""

    width: int = 512
    heads: int = 8
    depth: int = 12
    context: int = 16
    vocabulary: int = 49408
    features: int = 512

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "depth", "context", "vocabulary", "features")
        require(self.width % self.heads == 0, "text.width must be a multiple of its heads.")
        super().__post_init__()

    @nn.compact
    def __call__(
        self, ids: Int[Array, "rows tokens"], positions: Int[Array, "rows tokens"]
    ) -> Float[Array, "rows tokens features"]:
        words = self.param("embeddings", _SMALL, (self.vocabulary, self.width))
        places = self.param("token_positions", _SMALL, (self.context, self.width))
        behind = jnp.arange(ids.shape[1])[:, None] - jnp.arange(ids.shape[1])
        visible = (behind >= 0) & (behind <= positions[..., None])
        content = jnp.take(words, ids, axis=0) + jnp.take(places, positions, axis=0)
        tokens = Tokens(content, jnp.zeros(()), visible=visible)
        for index in range(self.depth):
            tokens = _Block(self.heads, name=f"layer{index}")(tokens)
        x = LayerNorm(name="last_norm")(tokens.content)
        return nn.Dense(self.features, use_bias=False, name="projection")(x)
