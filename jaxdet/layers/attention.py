"""Attention to every key, and to a few sampled points. Positions never join the values."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdet import ops, portable
from jaxdet.layers.dense import Linear
from jaxdet.layers.tokens import Tokens, Vectors
from jaxdet.precision import exact, lowered, product
from jaxdet.structures import GLANCES, Glance

ByHead = Float[Array, "batch heads tokens depth"]


class Attention(nn.Module):
    heads: int
    dropout: float

    @nn.compact
    def __call__(self, queries: Tokens, keys: Tokens, train: bool) -> Vectors:
        width = queries.content.shape[-1]

        def project(name: str, x: Vectors) -> ByHead:
            return by_head(Linear(width, name=name)(x), self.heads)

        query = project("query", queries.content + queries.positions)
        key = project("key", keys.content + keys.positions)
        mixed = attend(self, query, key, project("value", keys.content), keys, self.dropout * train)
        return Linear(width, name="output")(mixed)


def by_head(x: Vectors, heads: int) -> ByHead:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def attend(
    layer: nn.Module, query: ByHead, key: ByHead, value: ByHead, keys: Tokens, dropout: float
) -> Vectors:
    query = query * query.shape[-1] ** -0.5
    logits = jnp.matmul(lowered(query), lowered(key).mT, preferred_element_type=query.dtype)
    if keys.valid is not None:
        valid, least = keys.valid[:, None, None, :], jnp.finfo(logits.dtype).min
        if portable.plain.value:  # onnxruntime selects several times slower than it adds
            logits += jnp.where(valid, 0, least / 2)
        else:
            logits = jnp.where(valid, logits, least)
    if keys.visible is not None:
        logits = jnp.where(keys.visible[:, None], logits, jnp.finfo(logits.dtype).min)
    weights = jax.nn.softmax(logits)
    if layer.is_mutable_collection(GLANCES) and keys.references is not None:
        layer.sow(GLANCES, "glance", Glance(keys.references[:, None], weights.mean(1)))
    mixed = product(nn.Dropout(dropout, deterministic=not dropout)(weights), value)
    return mixed.swapaxes(1, 2).reshape(len(mixed), mixed.shape[2], -1)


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
        if self.is_mutable_collection(GLANCES):
            places = (locations / to_canvas).reshape(batch, count, -1, 2)
            self.sow(GLANCES, "glance", Glance(places, weights.reshape(batch, count, -1)))
        mixed = ops.deformable_attention(value, shapes, locations, weights)
        return Linear(width, name="output")(mixed)


def _spokes(heads: int, levels: int, points: int) -> Float[np.ndarray, "heads levels points 2"]:
    """At first each head looks in a direction of its own, and each point a cell further."""
    angles = 2 * np.pi * np.arange(heads) / heads
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    directions /= np.abs(directions).max(-1, keepdims=True)
    steps = directions[:, None, None] * np.arange(1, points + 1)[:, None]
    return steps.repeat(levels, axis=1).astype(np.float32)
