"""From a batch's predictions to its detections."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.config import optional, part, require, require_positive
from jaxdet.matching import Predictions
from jaxdet.structures import Detections

Decoder = Callable[[Predictions], Detections]


@part
def best_class(predictions: Predictions) -> Detections:
    """One detection a query, of its likeliest class."""
    scores = predictions.probabilities
    return Detections(predictions.boxes, scores.max(-1), scores.argmax(-1), scores.max(-1) > 0)


@part
@dataclass(frozen=True)
class TopK:
    """The best `count` of all pairs of a query and a class, if they score `above` a threshold."""

    count: int = 100
    above: float = optional(0.0)

    def __post_init__(self) -> None:
        require_positive(self, "count")

    def __call__(self, predictions: Predictions) -> Detections:
        batch, queries, classes = predictions.logits.shape
        pairs = predictions.probabilities.reshape(batch, -1)
        scores, pair = jax.lax.top_k(pairs, min(self.count, queries * classes))
        own = predictions.class_boxes
        if own is not None and own.shape[2] > 1:
            boxes = jnp.take_along_axis(own.reshape(batch, -1, 4), pair[..., None], axis=1)
        else:
            boxes = jnp.take_along_axis(predictions.boxes, pair[..., None] // classes, axis=1)
        return Detections(boxes, scores, pair % classes, scores > self.above)


@dataclass(frozen=True, kw_only=True)
class Suppression(ABC):
    """Keeps at most `count` of another decoder's detections. Only those of one class compete."""

    candidates: Decoder = TopK(1000)
    count: int = 100

    def __post_init__(self) -> None:
        require_positive(self, "count")
        threshold = getattr(self, "threshold", 0)
        require(0 <= threshold <= 1, f"NMS's threshold is an IoU from 0 to 1, not {threshold}.")

    @abstractmethod
    def suppress(self, found: Detections, count: int) -> ops.Kept: ...

    def __call__(self, predictions: Predictions) -> Detections:
        return self.select(self.candidates(predictions))

    def select(self, found: Detections) -> Detections:
        index, scores = self.suppress(found, min(self.count, found.scores.shape[-1]))
        boxes = jnp.take_along_axis(found.boxes, index[..., None], axis=1)
        return Detections(boxes, scores, jnp.take_along_axis(found.labels, index, 1), scores > 0)


@part
@dataclass(frozen=True)
class Nms(Suppression):
    """Drops a box whose IoU with a better one is above `threshold`."""

    threshold: float = 0.6

    def suppress(self, found: Detections, count: int) -> ops.Kept:
        return ops.nms(*found[:4], threshold=self.threshold, count=count)


@part
@dataclass(frozen=True)
class VotingNms(Nms):
    """Each kept box becomes the mean of itself and those it suppresses, by their squared scores."""

    def select(self, found: Detections) -> Detections:
        kept = super().select(found)
        close = ops.pairwise(ops.iou, kept.boxes, found.boxes) > self.threshold
        voters = close & (kept.labels[..., None] == found.labels[:, None]) & found.valid[:, None]
        weights = jnp.where(voters, found.scores[:, None] ** 2, 0)
        total = weights.sum(-1, keepdims=True)
        means = jnp.matmul(weights, found.boxes, precision="highest") / total
        return kept._replace(boxes=jnp.where(total > 0, means, kept.boxes))


@part
@dataclass(frozen=True)
class LinearSoftNms(Suppression):
    """Multiplies a box's score by 1 - IoU with a better one, where that is above `threshold`."""

    threshold: float = 0.3

    def suppress(self, found: Detections, count: int) -> ops.Kept:
        return ops.linear_soft_nms(*found[:4], threshold=self.threshold, count=count)


@part
@dataclass(frozen=True)
class GaussianSoftNms(Suppression):
    """Multiplies a box's score by exp(-IoU^2 / sigma) for each better one."""

    sigma: float = 0.5

    def __post_init__(self) -> None:
        require_positive(self, "sigma")
        super().__post_init__()

    def suppress(self, found: Detections, count: int) -> ops.Kept:
        return ops.gaussian_soft_nms(*found[:4], sigma=self.sigma, count=count)
