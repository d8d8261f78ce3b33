"""DAB-DETR's decoder, in which a query's box tells its attention where to look, and how widely."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdet.config import require
from jaxdet.layers.attention import ByHead, attend, by_head
from jaxdet.layers.dense import Linear, Mlp
from jaxdet.layers.positions import frequencies, sine_encoding
from jaxdet.layers.tokens import Tokens, Vectors
from jaxdet.layers.transformer import TransformerLayer
from jaxdet.precision import exact

_GAIN, _REACH = 3.0, 0.05  # the latter of the image


class ConditionalAttention(nn.Module):
    """Each head adds how well contents agree to how well places do, and mixes neither."""

    heads: int
    dropout: float

    @nn.compact
    def __call__(self, queries: Tokens, keys: Tokens, places: Vectors, train: bool) -> Vectors:
        width = queries.content.shape[-1]

        def project(name: str, x: Vectors) -> ByHead:
            return by_head(Linear(width, name=name)(x), self.heads)

        def project_place(name: str, x: Vectors, reach: float) -> ByHead:
            return by_head(Linear(width, _aimed(self.heads, reach), name=name)(x), self.heads)

        query_halves = (
            project("query", queries.content),
            project_place("query_place", places, _REACH),
        )
        key_halves = project("key", keys.content), project_place("key_place", keys.positions, 0)
        query, key = (jnp.concatenate(halves, axis=-1) for halves in (query_halves, key_halves))
        mixed = attend(self, query, key, project("value", keys.content), keys, self.dropout * train)
        return Linear(width, name="output")(mixed)


class ConditionalDecoder(nn.Module):
    layers: int
    width: int
    heads: int
    hidden: int
    dropout: float

    def setup(self) -> None:
        sizes = self.heads, self.hidden, self.dropout
        self.stack = [_Layer(*sizes, name=f"layer{index}") for index in range(self.layers)]
        self.place_scale = Mlp((self.width,), self.width, 0, nn.initializers.zeros, 1.0)
        self.usual_sides = Mlp((self.width,), 2, 0, nn.initializers.zeros)

    def layer(self, index: int, queries: Tokens, memory: Tokens, train: bool) -> Tokens:
        boxes = queries.references
        require(boxes is not None and boxes.shape[-1] == 4, "DnDetr's queries must be boxes.")
        assert boxes is not None
        with exact():
            # A small box sharpens attention along that axis.
            sharpness = nn.sigmoid(self.usual_sides(queries.content)) / boxes[..., 2:]
        places = sine_encoding(boxes[..., 1::-1], self.width // 2) * sharpness[..., ::-1, None]
        places = places.reshape(queries.content.shape) * self.place_scale(queries.content)
        return self.stack[index](queries, memory, places, train=train)


class _Layer(TransformerLayer):
    @nn.nowrap
    def read(self, tokens: Tokens, memory: Tokens, *hints: Vectors, train: bool) -> Vectors:
        attention = ConditionalAttention(self.heads, self.dropout, name="cross_attention")
        return attention(tokens, memory, hints[0], train)


def _aimed(heads: int, reach: float) -> nn.initializers.Initializer:
    """Gives every head the fastest waves, shifted by `reach` in a direction of its own.

    Queries then look around their own boxes from the first step, which takes epochs to learn.
    """

    def initialise(key: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
        width, depth = shape[0], shape[0] // heads
        kernel, speeds = np.zeros(shape), frequencies(width // 2)
        for head, axis, wave in np.ndindex(heads, 2, depth // 4):
            shift = reach * np.sin(2 * np.pi * head / heads + axis * np.pi / 2)
            cos, sin = np.cos(speeds[wave] * shift), np.sin(speeds[wave] * shift)
            row, column = axis * width // 2 + 2 * wave, head * depth + 4 * wave + 2 * axis
            kernel[row : row + 2, column : column + 2] = [[cos, -sin], [sin, cos]]
        return nn.initializers.normal(0.01)(key, shape, dtype) + _GAIN * kernel

    return initialise
