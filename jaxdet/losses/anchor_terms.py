"""Loss terms of the detectors that correct anchors, and other ways to average any term."""

from dataclasses import dataclass

import jax.numpy as jnp
import optax

from jaxdet import ops
from jaxdet.config import name_of, part, require_positive, scalar
from jaxdet.losses.scoring import needs, weight_of
from jaxdet.losses.terms import LossTerm, SumAndCount, per_object, present
from jaxdet.matching import Predictions
from jaxdet.structures import Targets


@part
@dataclass(frozen=True)
class DeltaLoss:
    """The L1 distance between deltas from the anchor, over `stds`, smoothed within `beta`."""

    weight: float = scalar(1.0)
    beta: float = 0.0
    stds: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    name = "l1"

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        assert predictions.anchors is not None
        predicted, wanted = (
            ops.encode_deltas(boxes, predictions.anchors, self.stds)
            for boxes in (predictions.boxes, assigned.boxes)
        )
        return per_object(ops.smooth_l1_loss(predicted, wanted, self.beta).sum(-1), assigned)


@part
@dataclass(frozen=True)
class HardNegativeLoss:
    """SSD's softmax cross-entropy, of an image's positives and `ratio` times as many of its worst
    negatives. An image without objects has the negatives of one.
    """

    weight: float = scalar(1.0)
    ratio: float = 3.0
    name = "class"
    needs_background = True

    def __post_init__(self) -> None:
        require_positive(self, "ratio")

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        logits = predictions.logits_and_background
        labels = jnp.where(assigned.valid, assigned.labels, logits.shape[-1] - 1)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        of_positives, count = per_object(losses, assigned)
        worst_first = -jnp.sort(jnp.where(~assigned.valid & present(predictions), -losses, 0))
        is_hard = jnp.arange(len(losses)) < self.ratio * count.clip(min=1)
        return of_positives + (worst_first * is_hard).sum(), count


@dataclass(frozen=True)
class _Averaged:
    term: LossTerm

    @property
    def name(self) -> str:
        return name_of(self.term)

    @property
    def weight(self) -> float:
        return weight_of(self.term)

    @property
    def needs_background(self) -> bool:
        return needs([self.term], "background")

    @property
    def needs_quality(self) -> bool:
        return needs([self.term], "quality")


@part
@dataclass(frozen=True)
class PerQuery(_Averaged):
    """Divides a term by all the queries that count, background too, as R-CNNs do."""

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        queries = jnp.broadcast_to(present(predictions), assigned.valid.shape)
        return self.term(predictions, assigned)[0], queries.sum()


@part
@dataclass(frozen=True)
class PerImage(_Averaged):
    """Divides a term within each image, so that all images weigh the same."""

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        total, count = self.term(predictions, assigned)
        return total / count.clip(min=1), jnp.ones(())
