"""Non-maximum suppression, hard and soft.

Each round keeps the best remaining box, or on an accelerator several, and compares it with all the
others. So time grows with candidates times results, and memory with candidates alone.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxdet import portable
from jaxdet.ops.boxes import MIN_SIDE
from jaxdet.ops.kernels import run_batch
from jaxdet.ops.overlap import iou, pairwise
from jaxdet.ops.vectors import cheapest, put

Candidates = Float[Array, "... candidates 4"]
Scores = Float[Array, "... candidates"]
Labels = Int[Array, "... candidates"] | None
Mask = Bool[Array, "... candidates"] | None
# New scores, from the old, the IoUs with the box just kept, and the method's one setting.
Rescore = Callable[[Scores, Scores, Array], Scores]
# One image's coordinates, scores, labels and setting. Comparisons run along each coordinate's row.
_Problem = tuple[Float[Array, "4 candidates"], Scores, Array, Array]

_BLOCK = 256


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

    return _suppress(rescore, threshold, count, boxes, scores, labels, valid, _select_in_blocks)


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
    on_accelerators: Callable[[int, _Problem], Kept] | None = None,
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
    default = partial(on_accelerators, count) if on_accelerators else select
    if portable.plain.value:
        default = partial(_select_plainly, rescore, count)
    kept = run_batch(problems, cpu=partial(lax.map, select), default=jax.vmap(default))
    return jax.tree.map(lambda each: each.reshape(*batch, count), kept)


def _select(rescore: Rescore, count: int, problem: _Problem) -> Kept:
    coordinates, scores, labels, setting = problem

    def keep_best(scores: Scores, _: None) -> tuple[Scores, Kept]:
        best = cheapest(-scores, jnp.ones(len(scores), bool))[0]
        found = scores[best] > -jnp.inf
        kept = Kept(jnp.where(found, best, -1), jnp.where(found, scores[best], 0))
        rivals = (labels == labels[best]) & (scores > -jnp.inf)
        rescored = rescore(scores, iou(coordinates.T, coordinates[:, best]), setting)
        return put(jnp.where(rivals, rescored, scores), best, -jnp.inf), kept

    return lax.scan(keep_best, scores, length=count)[1]


def _select_plainly(rescore: Rescore, count: int, problem: _Problem) -> Kept:
    """As `_select`, in few operations, for runtimes that dispatch each one by itself."""
    coordinates, scores, labels, setting = problem
    lows, highs = jnp.split(coordinates, 2)
    areas, places = (highs - lows).clip(min=0).prod(0), jnp.arange(len(scores))
    table = jnp.vstack([lows, highs, areas, labels])

    def keep_best(scores: Scores, _: None) -> tuple[Scores, Kept]:
        best = scores.argmax()
        own = table.at[:, best[None]].get(mode="promise_in_bounds", wrap_negative_indices=False)
        shared = (jnp.minimum(highs, own[2:4]) - jnp.maximum(lows, own[:2])).clip(min=0).prod(0)
        overlap = shared / (areas + own[4] - shared).clip(min=MIN_SIDE**2)
        rivals = (table[5] == own[5]) & (scores > -jnp.inf)
        rescored = jnp.where(rivals, rescore(scores, overlap, setting), scores)
        return jnp.where(places == best, -jnp.inf, rescored), Kept(best, scores.max())

    indices, kept = lax.scan(keep_best, scores, length=count)[1]
    return Kept(jnp.where(kept > -jnp.inf, indices, -1), jnp.where(kept > -jnp.inf, kept, 0))


def _select_in_blocks(count: int, problem: _Problem) -> Kept:
    """Hard NMS. A round keeps each of the best undecided boxes that no better one overlaps."""
    coordinates, scores, labels, threshold = problem
    places = jnp.arange(len(scores))
    order = jnp.argsort(-scores)
    boxes, scores, labels = coordinates.T[order], scores[order], labels[order]

    def suppresses(better: Int[Array, " m"], worse: Int[Array, " n"]) -> Bool[Array, "m n"]:
        close = pairwise(iou, boxes[better], boxes[worse]) > threshold
        return close & (labels[better, None] == labels[worse]) & (better[:, None] < worse)

    def decide(state: tuple[Array, Array]) -> tuple[Array, Array]:
        undecided, kept = state
        block = _first_places(undecided, min(_BLOCK, len(scores)))
        chosen = jnp.where(suppresses(block, block).any(0), len(scores), block)
        kept = kept.at[chosen].set(True, mode="drop")
        return undecided & ~kept & ~suppresses(chosen, places).any(0), kept

    def is_open(state: tuple[Array, Array]) -> Array:
        undecided, kept = state
        return undecided.any() & ((kept & (places < undecided.argmax())).sum() < count)

    _, kept = lax.while_loop(is_open, decide, (scores > -jnp.inf, jnp.zeros(len(scores), bool)))
    best = _first_places(kept, count)
    found = best < len(scores)
    return Kept(
        jnp.where(found, order[best], -1).astype(jnp.int32), jnp.where(found, scores[best], 0)
    )


def _first_places(mask: Bool[Array, " n"], count: int) -> Int[Array, " count"]:
    """Where the first true entries are, and n for each that is lacking."""
    return (mask.cumsum() <= jnp.arange(count)[:, None]).sum(1)
