"""A pyramid's anchors, as the boxes that queries correct."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxdet import ops
from jaxdet.config import require
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.positions import cell_grid
from jaxdet.matching import Anchors, Predictions

UNIT_STDS, SSD_STDS = (1.0, 1.0, 1.0, 1.0), (0.1, 0.1, 0.2, 0.2)


class Priors(NamedTuple):
    """In the order of level, row, column and shape. Each cell of a level has `counts` of them."""

    boxes: Float[Array, "batch queries 4"]
    strides: Float[Array, "batch queries 1"]
    valid: Bool[Array, "batch queries"]
    counts: tuple[int, ...]

    @classmethod
    def of(cls, levels: list[FeatureMap], anchors: Anchors) -> Priors:
        shapes, each = anchors.shapes([x.stride for x in levels]), []
        for x, own in zip(levels, shapes, strict=True):
            centres = jnp.tile(cell_grid(x, anchors.within_cell) * x.stride, 2).reshape(-1, 1, 4)
            boxes = (centres + np.hstack([-own, own]).astype(np.float32) / 2).reshape(-1, 4)
            valid = x.valid.reshape(len(x.values), -1).repeat(len(own), axis=1)
            boxes = jnp.broadcast_to(boxes, (*valid.shape, 4))
            each.append((boxes, jnp.full((*valid.shape, 1), float(x.stride)), valid))
        boxes, strides, valid = (jnp.concatenate(own, axis=1) for own in zip(*each, strict=True))
        return cls(boxes, strides, valid, tuple(map(len, shapes)))

    @property
    def per_cell(self) -> int:
        """For a head that the levels share."""
        message = f"This head needs as many anchors on every level, and has {self.counts}."
        require(len(set(self.counts)) == 1, message)
        return self.counts[0]

    def predictions(
        self,
        deltas: Float[Array, "batch queries 4"],
        logits: Float[Array, "batch queries classes"],
        stds: tuple[float, ...] = UNIT_STDS,
    ) -> Predictions:
        boxes = ops.decode_deltas(deltas, self.boxes, stds)
        return Predictions(
            boxes, logits, valid=self.valid, anchors=self.boxes, strides=self.strides
        )
