"""DETR's post-norm transformer layers. Positions join queries and keys, never values."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdet.config import require
from jaxdet.layers.dense import Linear, Mlp
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import LayerNorm
from jaxdet.layers.positions import sine_positions

Vectors = Float[Array, "batch tokens width"]


def check_sizes(width: int, heads: int, dropout: float) -> None:
    fits = width % 4 == 0 and width % heads == 0  # positions take a sine and a cosine of y and x
    require(fits, f"width ({width}) must be a multiple of 4 and of heads ({heads}).")
    require(0 <= dropout < 1, f"dropout must be at least 0 and below 1, not {dropout}.")


class Tokens(NamedTuple):
    content: Vectors
    positions: Vectors
    valid: Bool[Array, "batch tokens"] | None = None

    @classmethod
    def of(cls, features: FeatureMap) -> "Tokens":
        batch, _, _, width = features.values.shape
        return cls(
            features.values.reshape(batch, -1, width),
            sine_positions(features, width).reshape(batch, -1, width),
            features.valid.reshape(batch, -1),
        )


class Attention(nn.Module):
    heads: int
    dropout: float

    @nn.compact
    def __call__(self, queries: Tokens, keys: Tokens, train: bool) -> Vectors:
        batch, _, width = queries.content.shape
        depth = width // self.heads

        def project(name: str, x: Vectors) -> Float[Array, "batch heads tokens depth"]:
            return Linear(width, name=name)(x).reshape(batch, -1, self.heads, depth).swapaxes(1, 2)

        query = project("query", queries.content + queries.positions) * depth**-0.5
        logits = query @ project("key", keys.content + keys.positions).mT
        if keys.valid is not None:
            logits = jnp.where(keys.valid[:, None, None, :], logits, jnp.finfo(logits.dtype).min)
        weights = nn.Dropout(self.dropout, deterministic=not train)(jax.nn.softmax(logits))
        mixed = weights @ project("value", keys.content)
        return Linear(width, name="output")(mixed.swapaxes(1, 2).reshape(batch, -1, width))


class TransformerLayer(nn.Module):
    """An encoder layer or, given a `memory` to attend to, a decoder layer."""

    heads: int
    hidden: int
    dropout: float

    @nn.compact
    def __call__(self, tokens: Tokens, memory: Tokens | None = None, *, train: bool) -> Tokens:
        def add(name: str, tokens: Tokens, update: Vectors) -> Tokens:
            update = nn.Dropout(self.dropout, deterministic=not train)(update)
            return tokens._replace(content=LayerNorm(name=f"{name}_norm")(tokens.content + update))

        def attend(name: str, tokens: Tokens, keys: Tokens) -> Tokens:
            attention = Attention(self.heads, self.dropout, name=name)
            return add(name, tokens, attention(tokens, keys, train))

        tokens = attend("self_attention", tokens, tokens)
        if memory is not None:
            tokens = attend("cross_attention", tokens, memory)
        mlp = Mlp((self.hidden,), tokens.content.shape[-1], self.dropout, name="mlp")
        return add("mlp", tokens, mlp(tokens.content, train))


class Transformer(nn.Module):
    """A stack of layers. Returns the tokens as they enter, and after each layer."""

    layers: int
    heads: int
    hidden: int
    dropout: float

    @nn.compact
    def __call__(
        self, tokens: Tokens, memory: Tokens | None = None, *, train: bool
    ) -> list[Tokens]:
        outputs = [tokens]
        for index in range(self.layers):
            layer = TransformerLayer(self.heads, self.hidden, self.dropout, name=f"layer{index}")
            outputs.append(layer(outputs[-1], memory, train=train))
        return outputs
