"""The loss of dense models, in which many locations learn the same object."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxdet import ops
from jaxdet.config import part, scalar
from jaxdet.losses import scoring
from jaxdet.losses.terms import FocalLoss, LossTerm, OverlapLoss, SumAndCount, per_object, present
from jaxdet.matching import IGNORED, Assigner, CentreSampling, Predictions
from jaxdet.ops.boxes import centre
from jaxdet.structures import Losses, Targets


@part
@dataclass(frozen=True)
class CenternessLoss:
    """Teaches the quality logit how near its location is to the centre of its object."""

    weight: float = scalar(1.0)
    name = "centerness"
    needs_quality = True

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        assert predictions.quality is not None
        wanted = _centerness(predictions, assigned)
        losses = optax.sigmoid_binary_cross_entropy(predictions.quality[:, 0], wanted)
        return per_object(losses, assigned)


@part
@dataclass(frozen=True)
class CentredOverlapLoss(OverlapLoss):
    """The overlap loss, as a mean weighted by centerness."""

    weight: float = scalar(1.0)

    def __call__(self, predictions: Predictions, assigned: Targets) -> SumAndCount:
        weights = _centerness(predictions, assigned)
        losses = 1 - self.measure(predictions.boxes, assigned.boxes)
        return (weights * losses).sum(), weights.sum()


@part
@dataclass(frozen=True)
class DenseLoss:
    """FCOS's loss by default. The assigner and the terms see boxes in pixels."""

    assigner: Assigner = CentreSampling()
    losses: tuple[LossTerm, ...] = (FocalLoss(weight=1.0), CentredOverlapLoss(), CenternessLoss())

    def __post_init__(self) -> None:
        scoring.check_names(self.losses)

    def __call__(
        self, layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]
    ) -> Losses:
        """Takes what `SetLoss` takes, so that either can train a dense model."""
        targets = scoring.without_junk(targets)
        return self.score(layers, targets, self.assign(layers, targets))

    def assign(self, layers: Predictions, targets: Targets) -> Int[Array, "layers batch queries"]:
        assignment = scoring.each_image(self.assigner)(jax.lax.stop_gradient(layers), targets)
        return assignment if layers.valid is None else jnp.where(layers.valid, assignment, IGNORED)

    def score(
        self, layers: Predictions, targets: Targets, assignment: Int[Array, "layers batch queries"]
    ) -> Losses:
        """To the terms, an ignored query is not `valid`."""
        counted = layers._replace(valid=(assignment != IGNORED) & present(layers))
        return scoring.score(self.losses, counted, targets, assignment)


def _centerness(predictions: Predictions, assigned: Targets) -> Float[Array, " queries"]:
    assert predictions.anchors is not None
    return ops.centerness(centre(predictions.anchors), assigned.boxes) * assigned.valid
