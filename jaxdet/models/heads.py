"""Class and box heads."""

import math

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float

from jaxdet.layers.dense import Linear, Mlp
from jaxdet.matching import Predictions
from jaxdet.precision import exact

Vectors = Float[Array, "... queries width"]

# A sigmoid starts at 1%, so that the many background queries do not swamp the first steps.
RARE = math.log(0.01 / 0.99)
SMALL_SIDE_LOGIT = -2.0  # 12% of the image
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
