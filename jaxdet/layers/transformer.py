"""DETR's post-norm transformer layers."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
from jaxtyping import Array

from jaxdet.config import require
from jaxdet.layers.attention import Attention, DeformableAttention
from jaxdet.layers.dense import Mlp
from jaxdet.layers.norms import LayerNorm
from jaxdet.layers.tokens import Tokens, Vectors
from jaxdet.remat import recomputable


def check_sizes(width: int, heads: int, dropout: float) -> None:
    fits = width % 4 == 0 and width % heads == 0  # positions take a sine and a cosine of y and x
    require(fits, f"width ({width}) must be a multiple of 4 and of heads ({heads}).")
    require(0 <= dropout < 1, f"dropout must be at least 0 and below 1, not {dropout}.")


class TransformerLayer(nn.Module):
    """An encoder layer or, given a `memory` to attend to, a decoder layer.

    Keys that form a pyramid are sampled at `points` places a level. Others are read in full.
    """

    heads: int
    hidden: int
    dropout: float
    points: int = 4
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    @recomputable
    def __call__(
        self, tokens: Tokens, memory: Tokens | None = None, *hints: Any, train: bool
    ) -> Tokens:
        def add(name: str, tokens: Tokens, update: Vectors) -> Tokens:
            update = nn.Dropout(self.dropout, deterministic=not train)(update)
            return tokens._replace(content=LayerNorm(name=f"{name}_norm")(tokens.content + update))

        tokens = add("self_attention", tokens, self.attend("self_attention", tokens, tokens, train))
        if memory is not None:
            tokens = add("cross_attention", tokens, self.read(tokens, memory, *hints, train=train))
        width = tokens.content.shape[-1]
        mlp = Mlp((self.hidden,), width, self.dropout, activation=self.activation, name="mlp")
        return add("mlp", tokens, mlp(tokens.content, train))

    @nn.nowrap
    def read(self, tokens: Tokens, memory: Tokens, *hints: Any, train: bool) -> Vectors:
        return self.attend("cross_attention", tokens, memory, train)

    @nn.nowrap
    def attend(self, name: str, tokens: Tokens, keys: Tokens, train: bool) -> Vectors:
        if keys.pyramid:
            return DeformableAttention(self.heads, self.points, name=name)(tokens, keys)
        return Attention(self.heads, self.dropout, name=name)(tokens, keys, train)


class Transformer(nn.Module):
    """A stack of layers. Returns the tokens as they enter, and after each layer."""

    layers: int
    heads: int
    hidden: int
    dropout: float
    points: int = 4
    activation: Callable[[Array], Array] = nn.relu

    def setup(self) -> None:
        sizes = self.heads, self.hidden, self.dropout, self.points, self.activation
        self.stack = [TransformerLayer(*sizes, name=f"layer{i}") for i in range(self.layers)]

    def __call__(
        self, tokens: Tokens, memory: Tokens | None = None, *, train: bool
    ) -> list[Tokens]:
        outputs = [tokens]
        for layer in self.stack:
            outputs.append(layer(outputs[-1], memory, train=train))
        return outputs
