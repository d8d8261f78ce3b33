"""The one set loss: match queries to targets, then score the matched pairs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet import matching, ops
from jaxdet.config import name_of, part, require, scalar
from jaxdet.losses import quality, scoring
from jaxdet.losses.terms import CrossEntropyLoss, FocalLoss, L1Loss, LossTerm, OverlapLoss
from jaxdet.matching import CostTerm, Match, Matcher, Predictions
from jaxdet.structures import Losses, Targets

_LAST_RESORT = 1e4
_COMPLETE_MATCHERS = (matching.hungarian, matching.auction, matching.greedy)
_COUNTING_TERMS = (CrossEntropyLoss, FocalLoss, L1Loss, OverlapLoss, *quality.TERMS)


@part
@dataclass(frozen=True)
class Weighted:
    """Gives a plain function a weight, for use as a cost term or a loss term."""

    function: Callable[[Predictions, Targets], Any]
    weight: float = scalar(1.0)

    @property
    def name(self) -> str:
        return name_of(self.function)

    def __call__(self, predictions: Predictions, targets: Targets) -> Any:
        return self.function(predictions, targets)


@part
@dataclass(frozen=True)
class SetLoss:
    """DETR's loss by default. With `auxiliary`, each decoder layer is matched and scored."""

    matcher: Matcher = matching.hungarian
    costs: tuple[CostTerm, ...] = (
        matching.ProbabilityCost(),
        matching.L1Cost(),
        matching.OverlapCost(),
    )
    losses: tuple[LossTerm, ...] = (CrossEntropyLoss(), L1Loss(), OverlapLoss())
    auxiliary: bool = True

    def __post_init__(self) -> None:
        require(bool(self.costs and self.losses), "A set loss needs a cost term and a loss term.")
        scoring.check_names(self.losses)

    @property
    def needs_background(self) -> bool:
        """Whether the class head must have a background logit."""
        return scoring.needs(self.losses, "background")

    def __call__(
        self, layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]
    ) -> Losses:
        """Scores predictions stacked as [layers, batch, queries]. Each term sums over layers."""
        if not self.auxiliary:
            layers = layers.layer(slice(-1, None))
        layers, targets = _relative(layers, targets, sizes)
        match = self._match(layers, targets)
        invert = partial(_target_of_each_query, queries=layers.boxes.shape[-2])
        assignment = jax.vmap(jax.vmap(invert))(match.query)
        losses = scoring.score(
            self.losses, layers, targets, assignment, self._to_count(layers, targets)
        )
        return losses._replace(ok=match.ok.all(), matches=match.query[-1])

    def unmatched(
        self,
        layers: Predictions,
        targets: Targets,
        sizes: Int[Array, "batch 2"],
        assignment: Int[Array, "batch queries"],
        image_weights: Float[Array, " batch"],
    ) -> Losses:
        """The loss of queries whose targets, or -1, are known in advance."""
        layers = layers if self.auxiliary else layers.layer(slice(-1, None))
        each = jnp.broadcast_to(assignment, layers.boxes.shape[:-1])
        return scoring.score(
            self.losses, *_relative(layers, targets, sizes), each, None, image_weights
        )

    def match(self, layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]) -> Match:
        """The assignment that the loss uses, as [layers, batch, targets]."""
        return self._match(*_relative(layers, targets, sizes))

    def _to_count(
        self, layers: Predictions, targets: Targets
    ) -> Int[Array, "layers batch queries"] | None:
        """As many pairs as the match has, where no normaliser depends on which ones they are.

        Gradient accumulation needs every normaliser in advance, and can then skip the network.
        """
        is_complete = getattr(self.matcher, "func", self.matcher) in _COMPLETE_MATCHERS
        if not (is_complete and all(type(term) in _COUNTING_TERMS for term in self.losses)):
            return None
        valid = jnp.ones(layers.boxes.shape[:-1], bool) if layers.valid is None else layers.valid
        return jnp.where(valid & (valid.cumsum(-1) <= targets.valid.sum(-1, keepdims=True)), 0, -1)

    def _match(self, layers: Predictions, targets: Targets) -> Match:
        def total_cost(predictions: Predictions, own: Targets) -> Array:
            costs = (scoring.weight_of(term) * term(predictions, own) for term in self.costs)
            return jnp.asarray(sum(costs))

        cost = scoring.each_image(total_cost)(jax.lax.stop_gradient(layers), targets)
        valid = jnp.broadcast_to(targets.valid, cost.shape[:-1])
        if layers.valid is None:
            return self.matcher(cost, valid)
        query, ok = self.matcher(jnp.where(layers.valid[..., None, :], cost, _LAST_RESORT), valid)
        return Match(jnp.where(jnp.take_along_axis(layers.valid, query, -1), query, -1), ok)


@part
def focal_set_loss() -> SetLoss:
    """Deformable DETR's loss, with one sigmoid a class."""
    return SetLoss(
        costs=(matching.FocalCost(), matching.L1Cost(), matching.OverlapCost()),
        losses=(FocalLoss(), L1Loss(), OverlapLoss()),
    )


@part
def varifocal_set_loss() -> SetLoss:
    """RT-DETR's loss, whose scores follow IoU. Matching stays focal."""
    return replace(focal_set_loss(), losses=(quality.VarifocalLoss(), L1Loss(), OverlapLoss()))


def _relative(
    layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]
) -> tuple[Predictions, Targets]:
    """Boxes as fractions of the unpadded image."""
    extent = ops.extent(sizes)
    boxes, anchors = jax.tree.map(lambda x: x / extent, (layers.boxes, layers.anchors))
    targets = scoring.without_junk(targets._replace(boxes=targets.boxes / extent))
    return layers._replace(boxes=boxes, anchors=anchors), targets


def _target_of_each_query(query: Int[Array, " targets"], queries: int) -> Int[Array, " queries"]:
    unmatched = jnp.full(queries, -1)
    return unmatched.at[query].set(jnp.arange(len(query)), mode="drop", wrap_negative_indices=False)
