"""One padded assignment problem, and how a solver for it is run over a batch."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxdet.ops.kernels import run_batch
from jaxdet.ops.vectors import Index, Scalar, extremes, first, put


class Match(NamedTuple):
    """Each target's query, or -1. Where `ok` is false, nothing is matched."""

    query: Int[Array, "... targets"]
    ok: Bool[Array, "..."]


class Problem(NamedTuple):
    """A finite cost matrix with a column for every real row.

    It is read a line at a time, so padding is neither copied nor searched.
    """

    row: Callable[[Index], Float[Array, " columns"]]
    column: Callable[[Index], Float[Array, " rows"]]
    real: Bool[Array, " rows"]
    queries: int
    spread: Scalar

    @property
    def columns(self) -> int:
        """The queries, then stand-ins: as many free of cost as there are targets in excess."""
        return max(len(self.real), self.queries)

    def matrix(self) -> Float[Array, "rows columns"]:
        """All rows at once, for solvers that work so."""
        return jnp.where(self.real[:, None], jax.vmap(self.row)(_indices(self.real)), 0)


Matcher = Callable[[Float[Array, "... targets queries"], Bool[Array, "... targets"]], Match]
Solver = Callable[[Problem], Match]


def solve_each(
    cost: Float[Array, "... targets queries"],
    valid: Bool[Array, "... targets"],
    *,
    cpu: Solver,
    default: Solver,
) -> Match:
    """Solves every problem of a batch, in float32 and without gradient.

    A CPU takes the problems in turn, and other platforms take them in lockstep.
    """
    if cost.ndim < 2 or valid.shape != cost.shape[:-1]:
        raise ValueError(
            "A matcher takes cost [..., targets, queries] and valid [..., targets], "
            f"not {cost.shape} and {valid.shape}."
        )
    if cost.size == 0:
        return Match(jnp.full(valid.shape, -1), jnp.ones(valid.shape[:-1], bool))

    problems = math.prod(valid.shape[:-1])
    match = run_batch(
        lax.stop_gradient(cost).astype(jnp.float32).reshape(problems, *cost.shape[-2:]),
        valid.astype(bool).reshape(problems, -1),
        cpu=partial(_in_turn, cpu),
        default=partial(_in_lockstep, default),
    )
    return Match(match.query.reshape(valid.shape), match.ok.reshape(valid.shape[:-1]))


def _in_lockstep(solver: Solver, cost: Array, valid: Array) -> Match:
    def solve(own: Array, real: Array) -> Match:
        bounds = extremes(jnp.where(real[:, None], own, own[real.argmax(), 0]).ravel())
        return _solve_one(solver, own[None], jnp.int32(0), real, *bounds)

    return jax.vmap(solve)(cost, valid)


def _in_turn(solver: Solver, cost: Array, valid: Array) -> Match:
    def solve(index: Index) -> Match:
        bounds = _cost_range(lambda target: cost[index, target], valid[index])
        return _solve_one(solver, cost, index, valid[index], *bounds)

    return lax.map(solve, _indices(cost))


def _indices(array: Array) -> Int[Array, " n"]:
    return jnp.arange(len(array), dtype=jnp.int32)


def _solve_one(
    solver: Solver,
    cost: Float[Array, "problems targets queries"],
    index: Index,
    valid: Bool[Array, " targets"],
    lowest: Scalar,
    highest: Scalar,
) -> Match:
    _, targets, queries = cost.shape
    finite = jnp.isfinite(highest - lowest)
    offset = jnp.clip(0, lowest, highest)  # common to all costs, so it would only take up digits
    stand_ins = jnp.where(jnp.arange(queries, targets) < valid.sum(), 0, jnp.inf)

    def row(target: Index) -> Array:
        return jnp.concatenate([cost[index, target] - offset, stand_ins])

    def column(query: Index) -> Array:
        return jnp.where(query < queries, cost[index, :, query] - offset, 0)

    query, ok = solver(Problem(row, column, valid & finite, queries, highest - lowest))
    ok &= finite | ~valid.any()
    return Match(jnp.where(ok & (query < queries), query, -1), ok)


def _cost_range(
    costs_of: Callable[[Index], Array], valid: Bool[Array, " targets"]
) -> tuple[Scalar, Scalar]:
    def widen(_: Index, seen: tuple[Array, Scalar, Scalar]) -> tuple[Array, Scalar, Scalar]:
        waiting, lowest, highest = seen
        target = first(waiting)
        low, high = extremes(costs_of(target))
        return put(waiting, target, False), jnp.minimum(lowest, low), jnp.maximum(highest, high)

    start = valid, jnp.float32(jnp.inf), jnp.float32(-jnp.inf)
    return lax.fori_loop(0, valid.sum(), widen, start)[1:]
