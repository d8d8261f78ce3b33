"""Non-maximum suppression, hard and soft.

Each round keeps the best remaining box and compares it with all the others. So time grows with
candidates times results, and memory with candidates alone.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxdet.ops.kernels import run_batch
from jaxdet.ops.overlap import iou
from jaxdet.ops.vectors import cheapest, put

Candidates = Float[Array, "... candidates 4"]
Scores = Float[Array, "... candidates"]
Labels = Int[Array, "... candidates"] | None
Mask = Bool[Array, "... candidates"] | None
# New scores, from the old, the IoUs with the box just kept, and the method's one setting.
Rescore = Callable[[Scores, Scores, Array], Scores]


class Kept(NamedTuple):
    """Candidates' positions and final scores, best first. Unused slots hold -1 and 0."""

    indices: Int[Array, "... count"]
    scores: Float[Array, "... count"]


@partial(jax.jit, static_argnames="count")
def nms(
    boxes: Candidates,
    scores: Scores,
    labels: Labels = None,
    valid: Mask = None,
    *,
    threshold: float = 0.5,
    count: int = 100,
) -> Kept:
    """Drops each box whose IoU with a better, kept box of its class is above `threshold`."""

    def rescore(scores: Scores, overlap: Scores, threshold: Array) -> Scores:
        return jnp.where(overlap > threshold, -jnp.inf, scores)

    return _suppress(rescore, threshold, count, boxes, scores, labels, valid)


@partial(jax.jit, static_argnames="count")
def linear_soft_nms(
    boxes: Candidates,
    scores: Scores,
    labels: Labels = None,
    valid: Mask = None,
    *,
    threshold: float = 0.3,
    count: int = 100,
) -> Kept:
    """As `nms`, but such a box stays, with its score multiplied by 1 - IoU."""

    def rescore(scores: Scores, overlap: Scores, threshold: Array) -> Scores:
        return jnp.where(overlap > threshold, scores * (1 - overlap), scores)

    return _suppress(rescore, threshold, count, boxes, scores, labels, valid)


@partial(jax.jit, static_argnames="count")
def gaussian_soft_nms(
    boxes: Candidates,
    scores: Scores,
    labels: Labels = None,
    valid: Mask = None,
    *,
    sigma: float = 0.5,
    count: int = 100,
) -> Kept:
    """Each kept box multiplies the remaining scores of its class by exp(-IoU^2 / sigma)."""

    def rescore(scores: Scores, overlap: Scores, sigma: Array) -> Scores:
        return scores * jnp.exp(-(overlap**2) / sigma)

    return _suppress(rescore, sigma, count, boxes, scores, labels, valid)


def _suppress(
    rescore: Rescore,
    setting: float,
    count: int,
    boxes: Candidates,
    scores: Scores,
    labels: Labels,
    valid: Mask,
) -> Kept:
    labels = jnp.zeros(scores.shape, int) if labels is None else labels
    valid = jnp.ones(scores.shape, bool) if valid is None else valid
    fits = scores.shape == labels.shape == valid.shape and boxes.shape == (*scores.shape, 4)
    if not (fits and scores.ndim):
        raise ValueError(
            "NMS takes boxes [..., n, 4], and scores, labels and valid [..., n], "
            f"not {boxes.shape}, {scores.shape}, {labels.shape} and {valid.shape}."
        )
    *batch, candidates = scores.shape
    if scores.size * count == 0:
        return Kept(jnp.full((*batch, count), -1), jnp.zeros((*batch, count)))

    sound = valid & ~jnp.isnan(scores) & jnp.isfinite(boxes).all(-1)
    scores = jnp.where(sound, scores.astype(jnp.float32), -jnp.inf)
    images = math.prod(batch)
    problems = lax.stop_gradient(
        (
            boxes.astype(jnp.float32).reshape(images, candidates, 4).mT,
            scores.reshape(images, candidates),
            labels.reshape(images, candidates),
            jnp.full(images, setting, jnp.float32),
        )
    )
    select = partial(_select, rescore, count)
    kept = run_batch(problems, cpu=partial(lax.map, select), default=jax.vmap(select))
    return jax.tree.map(lambda each: each.reshape(*batch, count), kept)


def _select(
    rescore: Rescore, count: int, problem: tuple[Float[Array, "4 candidates"], Scores, Array, Array]
) -> Kept:
    """Each coordinate is a row, so that comparisons run along memory."""
    coordinates, scores, labels, setting = problem

    def keep_best(scores: Scores, _: None) -> tuple[Scores, Kept]:
        best = cheapest(-scores, jnp.ones(len(scores), bool))[0]
        found = scores[best] > -jnp.inf
        kept = Kept(jnp.where(found, best, -1), jnp.where(found, scores[best], 0))
        rivals = (labels == labels[best]) & (scores > -jnp.inf)
        rescored = rescore(scores, iou(coordinates.T, coordinates[:, best]), setting)
        return put(jnp.where(rivals, rescored, scores), best, -jnp.inf), kept

    return lax.scan(keep_best, scores, length=count)[1]
