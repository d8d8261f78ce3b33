"""The losses of detectors that find an object as one or two peaks of a heatmap."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet import ops
from jaxdet.config import part, require, scalar
from jaxdet.layers.features import FeatureMap
from jaxdet.losses import scoring
from jaxdet.losses.terms import per_object
from jaxdet.ops.boxes import centre, sides
from jaxdet.structures import Losses, Targets, Term


class Keypoints(NamedTuple):
    """At each cell, class logits, where in the cell the point is, and what else describes it."""

    heat: FeatureMap
    offsets: Float[Array, "batch height width 2"]
    features: Float[Array, "batch height width features"]


class _Reading(NamedTuple):
    """What a map says at the true points."""

    heat: Term
    offset_errors: Float[Array, "batch slots 2"]
    features: Float[Array, "batch slots features"]
    taught: Bool[Array, "batch slots"]


@part
@dataclass(frozen=True)
class CentreLoss:
    """CenterNet's. Features are the box's width and height, in cells."""

    overlap: float = 0.7
    size_weight: float = scalar(0.1)
    offset_weight: float = scalar(1.0)

    def __post_init__(self) -> None:
        _check(self.overlap)

    def __call__(self, centres: Keypoints, targets: Targets) -> Losses:
        targets = scoring.without_junk(targets)
        read = _read(centres, centre(targets.boxes), targets, self.overlap)
        size_errors = read.features - sides(targets.boxes) / centres.heat.stride
        terms = {
            "class": read.heat,
            "size": Term(*per_object(abs(size_errors).mean(-1), targets), self.size_weight),
            "offset": Term(
                *per_object(abs(read.offset_errors).mean(-1), targets), self.offset_weight
            ),
        }
        return Losses(terms, {}, taught=read.taught)


@part
@dataclass(frozen=True)
class CornerLoss:
    """CornerNet's. An object's two embeddings are pulled together, and pushed 1 from others'."""

    overlap: float = 0.3
    pull_weight: float = scalar(0.1)
    push_weight: float = scalar(0.1)
    offset_weight: float = scalar(1.0)

    def __post_init__(self) -> None:
        _check(self.overlap)

    def __call__(self, top_left: Keypoints, bottom_right: Keypoints, targets: Targets) -> Losses:
        targets = scoring.without_junk(targets)
        first = _read(top_left, targets.boxes[..., :2], targets, self.overlap)
        second = _read(bottom_right, targets.boxes[..., 2:], targets, self.overlap)
        errors = jnp.concatenate([first.offset_errors, second.offset_errors], axis=-1)
        offset = per_object(ops.smooth_l1_loss(errors, jnp.zeros(())).sum(-1), targets)
        pull = per_object(((first.features - second.features) ** 2).sum(-1) / 2, targets)

        tags, slots = (first.features + second.features) / 2, targets.valid.shape[-1]
        others = targets.valid[:, None] & ~jnp.eye(slots, dtype=bool)
        too_close = jax.nn.relu(1 - abs(tags[:, None] - tags[:, :, None]).mean(-1))
        push = per_object((others * too_close).sum(-1) / others.sum(-1).clip(min=1), targets)
        terms = {
            "class": first.heat._replace(total=first.heat.total + second.heat.total),
            "offset": Term(*offset, self.offset_weight),
            "pull": Term(*pull, self.pull_weight),
            "push": Term(*push, self.push_weight),
        }
        return Losses(terms, {}, taught=first.taught & second.taught)


def at_cells(
    values: Float[Array, "batch height width channels"], cells: Int[Array, "batch n 2"]
) -> Float[Array, "batch n channels"]:
    return jax.vmap(lambda own, xy: own[xy[:, 1], xy[:, 0]])(values, cells)


def _read(
    maps: Keypoints, points: Float[Array, "batch slots 2"], targets: Targets, overlap: float
) -> _Reading:
    heat, points = maps.heat, points / maps.heat.stride
    cells = jnp.floor(points).astype(int).clip(0, heat.sizes[:, None, ::-1] - 1)
    radii = ops.gaussian_radius(jnp.ceil(sides(targets.boxes) / heat.stride), overlap)
    paint = partial(ops.gaussian_heatmap, shape=heat.values.shape[1:])
    wanted = jax.vmap(paint)(cells, radii, targets.labels, targets.valid)
    losses = heat.with_values(ops.heatmap_focal_loss(heat.values, wanted)).masked
    # Of objects that share a cell and a class, only one can be found.
    keys = jnp.dstack([cells, targets.labels])
    repeats = jnp.tril((keys[:, None] == keys[:, :, None]).all(-1) & targets.valid[:, None], -1)
    taught = targets.valid & ~repeats.any(-1)
    offset_errors = at_cells(maps.offsets, cells) - (points - cells)
    return _Reading(
        Term(losses.sum(), taught.sum()), offset_errors, at_cells(maps.features, cells), taught
    )


def _check(overlap: float) -> None:
    require(0 < overlap < 1, f"overlap is an IoU between 0 and 1, not {overlap}.")
