"""What every criterion does once each query has its target."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet import ops
from jaxdet.config import name_of, require
from jaxdet.losses.terms import LossTerm, per_object
from jaxdet.matching import Predictions
from jaxdet.structures import Losses, Targets, Term

_HARMLESS_BOX = (0.0, 0.0, 1.0, 1.0)


def check_names(terms: Sequence[LossTerm]) -> None:
    names = [name_of(term) for term in terms]
    require(bool(names), "A criterion needs a loss term.")
    require(len(set(names)) == len(names), f"Give each loss term its own name, not {names}.")


def needs(terms: Sequence[LossTerm], output: str) -> bool:
    """Whether any term asks the head for this optional field of `Predictions`."""
    return any(getattr(term, f"needs_{output}", False) for term in terms)


def as_needed(predictions: Predictions, terms: Sequence[LossTerm]) -> Predictions:
    """Fits sigmoid predictions to the terms: a background logit of 0, and no untrained quality."""
    background = jnp.zeros_like(predictions.logits[..., :1]) if needs(terms, "background") else None
    quality = predictions.quality if needs(terms, "quality") else None
    return predictions._replace(background=background, quality=quality)


def weight_of(term: Any) -> float:
    return getattr(term, "weight", 1.0)


def each_image(function: Callable[[Any, Targets], Any]) -> Callable[[Any, Targets], Any]:
    """Maps over layers and images. All layers share the targets."""
    return jax.vmap(jax.vmap(function), in_axes=(0, None))


def without_junk(targets: Targets) -> Targets:
    """Puts a harmless box and label in empty slots."""
    boxes = jnp.where(targets.valid[..., None], targets.boxes, jnp.array(_HARMLESS_BOX))
    return Targets(boxes, jnp.where(targets.valid, targets.labels, 0), targets.valid)


def score(
    terms: Sequence[LossTerm],
    layers: Predictions,
    targets: Targets,
    assignment: Int[Array, "layers batch queries"],
    to_count: Int[Array, "layers batch queries"] | None = None,
    image_weights: Float[Array, " batch"] | None = None,
) -> Losses:
    """Sums each term over layers. `assignment` is each query's target, or -1.

    Normalisers come from `to_count`, if there is such another assignment that gives the same.
    """
    assigned, scored = assigned_targets(assignment, targets), {}
    for term in terms:
        total, count = jax.vmap(jax.vmap(term))(layers, assigned)
        if to_count is not None:
            _, count = jax.vmap(jax.vmap(term))(layers, assigned_targets(to_count, targets))
        if image_weights is not None:
            total, count = total * image_weights, count * image_weights
        scored[name_of(term)] = Term(total.sum(), count.sum() / len(count), weight_of(term))
    return reported(scored, layers, targets, assignment)


def assigned_targets(assignment: Int[Array, "layers batch queries"], targets: Targets) -> Targets:
    def look_up(target: Int[Array, " queries"], own: Targets) -> Targets:
        return Targets(own.boxes[target], own.labels[target], target >= 0)

    return each_image(look_up)(assignment, targets)


def reported(
    terms: dict[str, Term],
    layers: Predictions,
    targets: Targets,
    assignment: Int[Array, "layers batch queries"],
) -> Losses:
    """The terms, with how well the last layer's assignment fits."""
    last = assigned_targets(assignment[-1:], targets)
    matched_iou = Term(*per_object(ops.iou(layers.boxes[-1:], last.boxes), last))
    return Losses(terms, {"matched_iou": matched_iou}, taught=taught(assignment[-1], targets))


def taught(assignment: Int[Array, "batch queries"], targets: Targets) -> Bool[Array, "batch slots"]:
    return (assignment[:, None] == jnp.arange(targets.valid.shape[1])[:, None]).any(-1)
