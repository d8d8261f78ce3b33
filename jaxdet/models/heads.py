"""The class and box heads of query models."""

import math

import flax.linen as nn
from jaxtyping import Array, Float

from jaxdet.layers.dense import Linear, Mlp
from jaxdet.matching import Predictions

_PRIOR = 0.01
_SMALL = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Heads(nn.Module):
    """Class logits, and four raw numbers a query that the family turns into a box."""

    num_classes: int
    background: bool

    @nn.compact
    def __call__(self, x: Float[Array, "... queries width"]) -> Predictions:
        raw_boxes = Mlp((x.shape[-1],) * 2, 4, last_init=_SMALL, name="box")(x)
        if self.background:
            logits = Linear(self.num_classes + 1, _SMALL, name="classifier")(x)
            return Predictions(raw_boxes, logits[..., :-1], logits[..., -1:])
        rare = math.log(_PRIOR / (1 - _PRIOR))
        return Predictions(raw_boxes, Linear(self.num_classes, _SMALL, rare, name="classifier")(x))
