"""The Hungarian method, by shortest augmenting paths (Jonker and Volgenant, 1987)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxdet.config import part
from jaxdet.matching import forest
from jaxdet.matching.assignment import Assignment
from jaxdet.matching.problem import Match, Problem, solve_each
from jaxdet.ops.vectors import Index, Scalar, cheapest, first, put


@part
@jax.jit
def hungarian(
    cost: Float[Array, "... targets queries"], valid: Bool[Array, "... targets"]
) -> Match:
    """The assignment of least total cost.

    If targets outnumber queries, the best choice of them is matched. A problem with a NaN or an
    infinity among its valid rows is not `ok`.
    """
    return solve_each(cost, valid, cpu=_solve, default=forest.solve)


class _Search(NamedTuple):
    """Dijkstra's search from one target, which ends when `column` is free and `row` is -1."""

    distance: Float[Array, " columns"]
    reached_from: Int[Array, " columns"]
    settled: Bool[Array, " columns"]
    row: Index
    column: Index
    length: Scalar
    steps: Index


def _solve(problem: Problem) -> Match:
    def add_target(_: Index, state: Assignment) -> Assignment:
        search = _search(problem, state, first(state.waiting(problem)))
        # These prices keep every matched row on its cheapest column, which proves optimality.
        price = state.price + jnp.where(search.settled, search.length - search.distance, 0)
        return _shift_along_path(state._replace(price=price), search)

    state = lax.fori_loop(0, problem.real.sum(), add_target, Assignment.empty(problem))
    return Match(state.column, ~state.waiting(problem).any() & jnp.isfinite(state.price).all())


def _search(problem: Problem, state: Assignment, target: Index) -> _Search:
    def settle_nearest(search: _Search) -> _Search:
        priced = problem.row(search.row) + state.price
        onward = priced + jnp.where(search.steps > 0, search.length - priced[search.column], 0)
        shorter = (onward < search.distance) & ~search.settled
        distance = jnp.where(shorter, onward, search.distance)
        column, length = cheapest(jnp.where(search.settled, jnp.inf, distance), state.owner < 0)
        return _Search(
            distance=distance,
            reached_from=jnp.where(shorter, search.row, search.reached_from),
            settled=put(search.settled, column, True),
            row=state.owner[column],
            column=column,
            length=length,
            steps=search.steps + 1,
        )

    start = _Search(
        distance=jnp.full_like(state.price, jnp.inf),
        reached_from=jnp.full_like(state.owner, target),
        settled=jnp.zeros(problem.columns, bool),
        row=target,
        column=jnp.int32(0),
        length=jnp.float32(0),
        steps=jnp.int32(0),
    )
    return lax.while_loop(
        lambda s: (s.row >= 0) & (s.steps < problem.columns), settle_nearest, start
    )


def _shift_along_path(state: Assignment, search: _Search) -> Assignment:
    """Walks back from the free column, moving each row on the path one column on."""

    def shift(walk: tuple[Assignment, Index, Index]) -> tuple[Assignment, Index, Index]:
        state, column, steps_left = walk
        row = search.reached_from[column]
        return state.assign(row, column), state.column[row], steps_left - 1

    start = state, search.column, search.steps
    return lax.while_loop(lambda walk: (walk[1] >= 0) & (walk[2] > 0), shift, start)[0]
