"""The one set loss: match queries to targets, then score the matched pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxdet import matching, ops
from jaxdet.config import name_of, part, require, scalar
from jaxdet.losses.terms import CrossEntropyLoss, L1Loss, LossTerm, OverlapLoss, per_object
from jaxdet.matching import CostTerm, Match, Matcher, Predictions
from jaxdet.structures import Losses, Targets, Term

_WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)
_LAST_RESORT = 1e4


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
        names = [name_of(term) for term in self.losses]
        require(bool(self.costs and names), "A set loss needs a cost term and a loss term.")
        require(len(set(names)) == len(names), f"Give each loss term its own name, not {names}.")

    @property
    def needs_background(self) -> bool:
        """Whether the class head must have a background logit."""
        return any(getattr(term, "needs_background", False) for term in self.losses)

    def __call__(
        self, layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]
    ) -> Losses:
        """Scores predictions stacked as [layers, batch, queries]. Each term sums over layers."""
        if not self.auxiliary:
            layers = layers.layer(slice(-1, None))
        layers, targets = _relative(layers, targets, sizes)
        match = self._match(layers, targets)
        queries = layers.boxes.shape[-2]
        assigned = _each_image(lambda query, own: _assign(query, own, queries))(
            match.query, targets
        )
        terms = {}
        for term in self.losses:
            total, count = jax.vmap(jax.vmap(term))(layers, assigned)
            terms[name_of(term)] = Term(total.sum(), count.sum() / len(count), _weight(term))
        last = jax.tree.map(lambda stacked: stacked[-1], assigned)
        matched_iou = Term(*per_object(ops.iou(layers.boxes[-1], last.boxes), last))
        return Losses(terms, {"matched_iou": matched_iou}, match.ok.all())

    def match(self, layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]) -> Match:
        """The assignment that the loss uses, as [layers, batch, targets]."""
        return self._match(*_relative(layers, targets, sizes))

    def _match(self, layers: Predictions, targets: Targets) -> Match:
        def total_cost(predictions: Predictions, own: Targets) -> Array:
            return jnp.asarray(sum(_weight(term) * term(predictions, own) for term in self.costs))

        cost = _each_image(total_cost)(jax.lax.stop_gradient(layers), targets)
        valid = jnp.broadcast_to(targets.valid, cost.shape[:-1])
        if layers.valid is None:
            return self.matcher(cost, valid)
        query, ok = self.matcher(jnp.where(layers.valid[..., None, :], cost, _LAST_RESORT), valid)
        return Match(jnp.where(jnp.take_along_axis(layers.valid, query, -1), query, -1), ok)


def _weight(term: Any) -> float:
    return getattr(term, "weight", 1.0)


def _each_image(function: Callable[[Any, Targets], Any]) -> Callable[[Any, Targets], Any]:
    """Maps over layers and images. All layers share the targets."""
    return jax.vmap(jax.vmap(function), in_axes=(0, None))


def _relative(
    layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]
) -> tuple[Predictions, Targets]:
    """Boxes as fractions of the unpadded image, with a harmless box and label in empty slots."""
    extent = ops.extent(sizes)
    boxes = jnp.where(targets.valid[..., None], targets.boxes / extent, jnp.array(_WHOLE_IMAGE))
    targets = Targets(boxes, jnp.where(targets.valid, targets.labels, 0), targets.valid)
    return layers._replace(boxes=layers.boxes / extent), targets


def _assign(query: Int[Array, " targets"], targets: Targets, queries: int) -> Targets:
    """Turns each target's query into each query's target."""
    unmatched = jnp.full(queries, -1)
    target = unmatched.at[query].set(
        jnp.arange(len(query)), mode="drop", wrap_negative_indices=False
    )
    return Targets(targets.boxes[target], targets.labels[target], target >= 0)
