"""What CenterNet and CornerNet share: maps of keypoints, and their peaks."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet.layers.convolution import Conv
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.pooling import local_max
from jaxdet.losses.keypoints import Keypoints, at_cells
from jaxdet.models.heads import NEAR_ZERO, RARE
from jaxdet.precision import exact


class KeypointHead(nn.Module):
    """The heatmap, the offsets and the features each have a hidden convolution of their own."""

    classes: int
    width: int
    features: int

    @nn.compact
    def __call__(self, x: FeatureMap) -> Keypoints:
        hidden = jnp.split(nn.relu(Conv(3 * self.width, 3, name="hidden")(x).values), 3, axis=-1)

        def output(index: int, features: int, initial: float, name: str) -> FeatureMap:
            return Conv(features, 1, 1, NEAR_ZERO, initial, name=name)(x.with_values(hidden[index]))

        with exact():
            heat = output(0, self.classes, RARE, "classifier")
            offsets, features = output(1, 2, 0.5, "offset"), output(2, self.features, 0, "features")
        return Keypoints(heat, offsets.values, features.values)


class Peaks(NamedTuple):
    """Best first. Points are in pixels, and unused slots score 0."""

    points: Float[Array, "batch peaks 2"]
    scores: Float[Array, "batch peaks"]
    labels: Int[Array, "batch peaks"]
    features: Float[Array, "batch peaks features"]

    @classmethod
    def of(cls, maps: Keypoints, count: int) -> Peaks:
        """The `count` best of the cells that none of their eight neighbours in a class exceeds."""
        heat, (batch, _, width, classes) = maps.heat, maps.heat.values.shape
        is_peak = (heat.values >= local_max(heat, 3).values) & heat.valid[..., None]
        scores = jnp.where(is_peak, jax.nn.sigmoid(heat.values), 0).reshape(batch, -1)
        scores, index = jax.lax.top_k(scores, min(count, scores.shape[1]))
        cells = jnp.stack([index // classes % width, index // classes // width], axis=-1)
        points = (cells + at_cells(maps.offsets, cells)) * heat.stride
        return cls(points, scores, index % classes, at_cells(maps.features, cells))
