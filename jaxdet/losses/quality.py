"""Class losses whose target is not 1 but grows with the box's IoU, so that scores rank boxes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jaxdet import ops
from jaxdet.config import part, scalar
from jaxdet.losses.terms import SumAndCount, present
from jaxdet.matching import Predictions
from jaxdet.structures import Targets

Values = Float[Array, "queries classes"]

_LEAST = 1e-12


class _QualityLoss(ABC):
    """Weighted binary cross-entropy, per object. No gradient passes through targets or weights."""

    name = "class"

    @abstractmethod
    def weighting(
        self, p: Values, iou: Float[Array, "queries 1"]
    ) -> tuple[Array, Array | float, Array]:
        """The target and the weight of an object's own class, and the weight of all others."""

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        logits, boxes = jax.lax.stop_gradient((predictions.logits, predictions.boxes))
        iou = jnp.where(assigned.valid, ops.iou(boxes, assigned.boxes), 0)[:, None]
        own = assigned.valid[:, None] & (assigned.labels[:, None] == jnp.arange(logits.shape[-1]))
        target, positive, negative = self.weighting(jax.nn.sigmoid(logits), iou)
        entropy = optax.sigmoid_binary_cross_entropy(predictions.logits, jnp.where(own, target, 0))
        losses = (jnp.where(own, positive, negative) * entropy).sum(-1)
        return (losses * present(predictions)).sum(), assigned.valid.sum()


@part
@dataclass(frozen=True)
class VarifocalLoss(_QualityLoss):
    """RT-DETR's. An object's target and weight are both its IoU."""

    weight: float = scalar(1.0)
    alpha: float = 0.75
    gamma: float = 2.0

    def weighting(self, p: Values, iou: Array) -> tuple[Array, Array, Array]:
        return iou, iou, self.alpha * p**self.gamma


@part
@dataclass(frozen=True)
class QualityFocalLoss(_QualityLoss):
    """GFL's. The target is the IoU, and the weight a power of the score's distance from it."""

    weight: float = scalar(1.0)
    gamma: float = 2.0

    def weighting(self, p: Values, iou: Array) -> tuple[Array, Array, Array]:
        return iou, abs(iou - p) ** self.gamma, p**self.gamma


@part
@dataclass(frozen=True)
class MatchabilityLoss(_QualityLoss):
    """DEIM's. Unlike the varifocal loss, it also corrects the score of a poor match."""

    weight: float = scalar(1.0)
    gamma: float = 1.5

    def weighting(self, p: Values, iou: Array) -> tuple[Array, float, Array]:
        return iou**self.gamma, 1.0, p**self.gamma


@part
@dataclass(frozen=True)
class AlignedLoss(_QualityLoss):
    """Align-DETR's IoU-aware cross-entropy. The target is p^alpha * IoU^(1 - alpha)."""

    weight: float = scalar(1.0)
    alpha: float = 0.25
    gamma: float = 2.0

    def weighting(self, p: Values, iou: Array) -> tuple[Array, float, Array]:
        return p**self.alpha * iou ** (1 - self.alpha), 1.0, p**self.gamma


@part
@dataclass(frozen=True)
class PositionSupervisedLoss(_QualityLoss):
    """Stable-DINO's. The target is the squared IoU, as a share of the image's best."""

    weight: float = scalar(6.0)
    alpha: float = 0.25
    gamma: float = 2.0

    def weighting(self, p: Values, iou: Array) -> tuple[Array, Array, Array]:
        target = iou**2 / (iou**2).max().clip(min=_LEAST)
        return target, self.alpha * abs(target - p) ** self.gamma, (1 - self.alpha) * p**self.gamma


TERMS = (VarifocalLoss, QualityFocalLoss, MatchabilityLoss, AlignedLoss, PositionSupervisedLoss)
