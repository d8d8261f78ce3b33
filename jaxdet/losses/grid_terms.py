"""Loss terms of the early YOLOs, whose `quality` says if there is an object, and classes which."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jaxdet import ops
from jaxdet.config import part, scalar
from jaxdet.losses.terms import SumAndCount, per_object, present
from jaxdet.matching import Predictions
from jaxdet.ops.boxes import MIN_SIDE, centre, sides
from jaxdet.structures import Targets

GRID = 7  # the first YOLO's image is this many cells wide


@part
@dataclass(frozen=True)
class SquaredConfidenceLoss:
    """The first YOLO's. Confidence should be a box's IoU with its object, and otherwise 0."""

    weight: float = scalar(1.0)
    background_weight: float = scalar(0.5)
    name = "object"
    needs_quality = True

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        assert predictions.quality is not None
        iou = jax.lax.stop_gradient(ops.iou(predictions.boxes, assigned.boxes))
        errors = jax.nn.sigmoid(predictions.quality[:, 0]) - jnp.where(assigned.valid, iou, 0)
        weights = jnp.where(assigned.valid, 1, self.background_weight) * present(predictions)
        return (weights * errors**2).sum(), assigned.valid.sum()


@part
@dataclass(frozen=True)
class ObjectnessLoss:
    """YOLOv3's. Binary cross-entropy on whether a box has an object."""

    weight: float = scalar(1.0)
    name = "object"
    needs_quality = True

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        assert predictions.quality is not None
        losses = optax.sigmoid_binary_cross_entropy(predictions.quality[:, 0], assigned.valid)
        return (losses * present(predictions)).sum(), assigned.valid.sum()


@part
@dataclass(frozen=True)
class SquaredClassLoss:
    """The first YOLO's. The squared error of the classes' probabilities, where an object is."""

    weight: float = scalar(1.0)
    name = "class"

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        errors = jax.nn.sigmoid(predictions.logits) - _one_hot(predictions, assigned)
        return per_object((errors**2).sum(-1), assigned)


@part
@dataclass(frozen=True)
class BinaryClassLoss:
    """YOLOv3's. Each class's binary cross-entropy, where an object is."""

    weight: float = scalar(1.0)
    name = "class"

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        wanted = _one_hot(predictions, assigned)
        losses = optax.sigmoid_binary_cross_entropy(predictions.logits, wanted)
        return per_object(losses.sum(-1), assigned)


@part
@dataclass(frozen=True)
class LogSizeLoss:
    """YOLOv3's. The squared errors of the centre, in cells, and of the sides' logarithms."""

    weight: float = scalar(1.0)
    name = "box"

    def coded(self, cells: Float[Array, "queries 2"]) -> Float[Array, "queries 2"]:
        return jnp.log(cells)

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        assert predictions.strides is not None
        predicted, wanted = (
            jnp.hstack([centre(cells), self.coded(sides(cells) + MIN_SIDE)])
            for cells in (x.boxes / predictions.strides for x in (predictions, assigned))
        )
        return per_object(((predicted - wanted) ** 2).sum(-1), assigned)


@part
@dataclass(frozen=True)
class RootSizeLoss(LogSizeLoss):
    """The first YOLO's, which takes the square roots of the sides, as shares of its grid."""

    weight: float = scalar(5.0)

    def coded(self, cells: Float[Array, "queries 2"]) -> Float[Array, "queries 2"]:
        return jnp.sqrt(cells / GRID)


def _one_hot(predictions: Predictions, assigned: Targets) -> Float[Array, "queries classes"]:
    return jax.nn.one_hot(assigned.labels, predictions.logits.shape[-1])
