"""Cost terms: how badly each query fits each target.

A term is any function of one image's predictions and targets, with boxes as fractions of the
image. The set loss multiplies it by its `weight` attribute, if it has one.
"""

from collections.abc import Callable
from dataclasses import dataclass

from jaxtyping import Array, Float

from jaxdet import ops
from jaxdet.config import name_of, part, scalar
from jaxdet.matching.predictions import Predictions
from jaxdet.structures import Targets

Costs = Float[Array, "targets queries"]
CostTerm = Callable[[Predictions, Targets], Costs]


@part
@dataclass(frozen=True)
class ProbabilityCost:
    """Minus the probability of the target's class."""

    weight: float = scalar(1.0)
    name = "class"

    def __call__(self, predictions: Predictions, targets: Targets) -> Costs:
        return -predictions.probabilities.T[targets.labels]


@part
@dataclass(frozen=True)
class FocalCost:
    """What the focal loss would gain if the query turned from background to the target's class."""

    weight: float = scalar(2.0)
    alpha: float = 0.25
    gamma: float = 2.0
    name = "class"

    def __call__(self, predictions: Predictions, targets: Targets) -> Costs:
        logits = predictions.logits.T[targets.labels]
        as_object = ops.focal_loss(logits, 1, self.alpha, self.gamma)
        return as_object - ops.focal_loss(logits, 0, self.alpha, self.gamma)


@part
@dataclass(frozen=True)
class L1Cost:
    """The L1 distance between centres and sizes."""

    weight: float = scalar(5.0)
    name = "l1"

    def __call__(self, predictions: Predictions, targets: Targets) -> Costs:
        wanted, predicted = ops.xyxy_to_cxcywh(targets.boxes), ops.xyxy_to_cxcywh(predictions.boxes)
        x, y, width, height = (ops.l1_loss(predicted[:, i], wanted[:, i, None]) for i in range(4))
        return x + y + width + height


@part
@dataclass(frozen=True)
class OverlapCost:
    """Minus an overlap measure, after which the term is named."""

    weight: float = scalar(2.0)
    measure: ops.BoxMeasure = ops.giou

    @property
    def name(self) -> str:
        return name_of(self.measure)

    def __call__(self, predictions: Predictions, targets: Targets) -> Costs:
        return -ops.pairwise(self.measure, targets.boxes, predictions.boxes)
