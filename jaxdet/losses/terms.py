"""Loss terms: how far each query is from what it was assigned.

A term is any function of one image's predictions and the target assigned to each query, which is
not `valid` for background. The set loss gives it boxes as fractions of the image. It returns a sum
and the count to divide it by, and is multiplied by its `weight` attribute if it has one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Real

from jaxdet import ops
from jaxdet.config import name_of, part, scalar
from jaxdet.matching import Predictions
from jaxdet.structures import Targets

SumAndCount = tuple[Float[Array, ""], Real[Array, ""]]
LossTerm = Callable[[Predictions, Targets], SumAndCount]


@part
@dataclass(frozen=True)
class CrossEntropyLoss:
    """Softmax cross-entropy, in which background is one more class and weighs less."""

    weight: float = scalar(1.0)
    background_weight: float = scalar(0.1)
    name = "class"
    needs_background = True

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        logits = predictions.logits_and_background
        labels = jnp.where(assigned.valid, assigned.labels, logits.shape[-1] - 1)
        weights = jnp.where(assigned.valid, 1.0, self.background_weight) * present(predictions)
        losses = optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, logits.shape[-1]))
        return (weights * losses).sum(), weights.sum()


@part
@dataclass(frozen=True)
class FocalLoss:
    """The focal loss of every query and class, per object."""

    weight: float = scalar(2.0)
    alpha: float = 0.25
    gamma: float = 2.0
    name = "class"

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        labels = jnp.where(assigned.valid, assigned.labels, -1)
        wanted = jax.nn.one_hot(labels, predictions.logits.shape[-1])
        losses = ops.focal_loss(predictions.logits, wanted, self.alpha, self.gamma)
        return (losses.sum(-1) * present(predictions)).sum(), assigned.valid.sum()


@part
@dataclass(frozen=True)
class L1Loss:
    """The L1 distance between centres and sizes, smoothed within `beta`."""

    weight: float = scalar(5.0)
    beta: float = 0.0
    name = "l1"

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        predicted, wanted = (
            ops.xyxy_to_cxcywh(predictions.boxes),
            ops.xyxy_to_cxcywh(assigned.boxes),
        )
        return per_object(ops.smooth_l1_loss(predicted, wanted, self.beta).sum(-1), assigned)


@part
@dataclass(frozen=True)
class OverlapLoss:
    """One minus an overlap measure, after which the term is named."""

    weight: float = scalar(2.0)
    measure: ops.BoxMeasure = ops.giou

    @property
    def name(self) -> str:
        return name_of(self.measure)

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        return per_object(1 - self.measure(predictions.boxes, assigned.boxes), assigned)


def per_object(values: Float[Array, "*batch queries"], assigned: Targets) -> SumAndCount:
    return jnp.where(assigned.valid, values, 0).sum(), assigned.valid.sum()


def present(predictions: Predictions) -> Bool[Array, " queries"] | bool:
    """Queries on the padding are not even background, so a loss does not depend on the canvas."""
    return True if predictions.valid is None else predictions.valid
