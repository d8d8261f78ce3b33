"""Class and box heads, and the locations that dense ones predict from."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxdet.layers.dense import Linear, Mlp
from jaxdet.layers.features import FeatureMap, for_each_cell, join_levels
from jaxdet.layers.positions import cell_grid
from jaxdet.matching import Predictions
from jaxdet.precision import exact

Vectors = Float[Array, "... queries width"]

# A sigmoid starts at 1%, so that the many background queries do not swamp the first steps.
RARE = math.log(0.01 / 0.99)
SMALL_SIDE_LOGIT = -2.0  # 12% of the image
NEAR_ZERO = nn.initializers.normal(0.01)
SMALL = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Heads(nn.Module):
    """Class logits, and four raw numbers a query that the family turns into a box.

    Given `initial_box`, every query's four numbers start as exactly that.
    """

    num_classes: int
    background: bool
    initial_box: tuple[float, ...] | None = None

    @nn.compact
    @exact()
    def __call__(self, x: Vectors) -> Predictions:
        boxes = raw_boxes(x, self.initial_box)
        if self.background:
            logits = Linear(self.num_classes + 1, SMALL, name="classifier")(x)
            return Predictions(boxes, logits[..., :-1], logits[..., -1:])
        return Predictions(boxes, Linear(self.num_classes, SMALL, RARE, name="classifier")(x))


@exact()
def raw_boxes(x: Vectors, initial: tuple[float, ...] | None) -> Float[Array, "... queries 4"]:
    """Adds a box head to the calling module."""
    kernel, bias = (nn.initializers.zeros, initial) if initial else (SMALL, 0)
    return Mlp((x.shape[-1],) * 2, 4, 0, kernel, np.array(bias), name="box")(x)


class Locations(NamedTuple):
    """One in each cell of a pyramid, `within_cell` of the way across it."""

    points: Float[Array, "1 locations 2"]
    strides: Float[Array, "locations 1"]
    valid: Bool[Array, "batch locations"]

    @classmethod
    def of(cls, levels: list[FeatureMap], within_cell: float = 0.5) -> Locations:
        shapes = [x.values.shape[1:3] for x in levels]
        return cls(
            join_levels([cell_grid(x, within_cell)[None] * x.stride for x in levels]),
            for_each_cell(jnp.array([[x.stride] for x in levels]), shapes),
            join_levels([x.valid for x in levels]),
        )

    def predictions(
        self,
        distances: Float[Array, "batch locations 4"],
        logits: Float[Array, "batch locations classes"],
    ) -> Predictions:
        """From distances to the four sides, in strides. Each anchor is one stride wide."""
        corners, outwards = jnp.tile(self.points, 2), self.strides * jnp.array([-1, -1, 1, 1])
        anchors = jnp.broadcast_to(corners + outwards / 2, distances.shape)
        strides = jnp.broadcast_to(self.strides, (*self.valid.shape, 1)).astype(float)
        boxes = corners + outwards * distances
        return Predictions(boxes, logits, valid=self.valid, anchors=anchors, strides=strides)
