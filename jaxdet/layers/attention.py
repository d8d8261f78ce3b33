"""Attention to every key, and to a few sampled points. Positions never join the values."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdet import ops
from jaxdet.layers.dense import Linear
from jaxdet.layers.tokens import Tokens, Vectors
from jaxdet.precision import exact, lowered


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
        key = project("key", keys.content + keys.positions)
        logits = jnp.matmul(lowered(query), lowered(key).mT, preferred_element_type=query.dtype)
        if keys.valid is not None:
            logits = jnp.where(keys.valid[:, None, None, :], logits, jnp.finfo(logits.dtype).min)
        weights = nn.Dropout(self.dropout, deterministic=not train)(jax.nn.softmax(logits))
        mixed = lowered(weights) @ lowered(project("value", keys.content))
        return Linear(width, name="output")(mixed.swapaxes(1, 2).reshape(batch, -1, width))


class DeformableAttention(nn.Module):
    """Each head of a query chooses `points` places on each level, and how much each one counts."""

    heads: int
    points: int

    @nn.compact
    def __call__(self, queries: Tokens, keys: Tokens) -> Vectors:
        assert queries.references is not None and keys.valid is not None and keys.pyramid
        (batch, count, width), (shapes, filled) = queries.content.shape, keys.pyramid
        samples = (self.heads, len(shapes), self.points)
        x, zeros = queries.content + queries.positions, nn.initializers.zeros

        spokes = _spokes(*samples).ravel()
        with exact():
            offsets = Linear(len(spokes), zeros, spokes, name="offsets")(x)
        logits = Linear(len(spokes) // 2, zeros, name="weights")(x)
        weights = jax.nn.softmax(logits.reshape(batch, count, self.heads, -1))

        references = queries.references[:, :, None, None, None]
        to_canvas = filled[:, None, None, :, None]
        if references.shape[-1] == 2:
            unit = 1 / jnp.array(shapes)[:, None, ::-1]
        else:
            unit = references[..., 2:] * to_canvas / (2 * self.points)
        offsets = offsets.reshape(batch, count, *samples, 2)
        locations = references[..., :2] * to_canvas + offsets * unit

        value = jnp.where(keys.valid[..., None], Linear(width, name="value")(keys.content), 0)
        value = value.reshape(*keys.valid.shape, self.heads, -1)
        weights = weights.reshape(batch, count, *samples)
        mixed = ops.deformable_attention(value, shapes, locations, weights)
        return Linear(width, name="output")(mixed)


def _spokes(heads: int, levels: int, points: int) -> Float[np.ndarray, "heads levels points 2"]:
    """At first each head looks in a direction of its own, and each point a cell further."""
    angles = 2 * np.pi * np.arange(heads) / heads
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    directions /= np.abs(directions).max(-1, keepdims=True)
    steps = directions[:, None, None] * np.arange(1, points + 1)[:, None]
    return steps.repeat(levels, axis=1).astype(np.float32)
