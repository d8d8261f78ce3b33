"""The Hungarian method in few, wide steps, for accelerators, where each step has a fixed cost.

A round finds every row's cheapest path to a free column at once. The paths form a tree around each
free column, and one waiting row of each tree takes its path. Most problems need two to four rounds.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxdet.matching.assignment import Assignment
from jaxdet.matching.problem import Match, Problem

_STEPS_A_CHECK = 3  # a GPU waits for the host at each check of a loop's condition


class _Paths(NamedTuple):
    """Each row takes the column of the row that it `displaces`. The last one takes a free `end`."""

    length: Float[Array, " rows"]
    displaces: Int[Array, " rows"]  # itself, at the end of a path
    end: Int[Array, " rows"]
    passes: Bool[Array, "rows rows"]
    changed: Bool[Array, ""]


def solve(problem: Problem) -> Match:
    rows = jnp.arange(len(problem.real), dtype=jnp.int32)

    def augment(state: Assignment) -> Assignment:
        paths, waiting = _cheapest_paths(problem, state), state.waiting(problem)
        outranked = (paths.end[:, None] == paths.end) & (rows[:, None] > rows) & waiting
        moves = (paths.passes & (waiting & ~outranked.any(1))[:, None]).any(0)
        wanted = jnp.where(paths.displaces == rows, paths.end, state.column[paths.displaces])
        # At these prices every path costs nothing extra, and free columns stay free of charge.
        price = state.price + jnp.where(state.owner >= 0, paths.length[state.owner], 0)
        return Assignment.of(jnp.where(moves, wanted, state.column), price)

    def is_open(state: Assignment) -> Array:
        return state.waiting(problem).any() & jnp.isfinite(state.price).all()

    state = lax.while_loop(is_open, augment, Assignment.empty(problem))
    return Match(state.column, jnp.isfinite(state.price).all())


def _cheapest_paths(problem: Problem, state: Assignment) -> _Paths:
    """Bellman and Ford's search, backwards from all free columns."""
    rows = jnp.arange(len(problem.real), dtype=jnp.int32)
    priced = problem.matrix() + state.price
    least, on_free = priced.min(1), jnp.where(state.owner < 0, priced, jnp.inf)
    extra = jnp.where(state.column >= 0, priced[:, state.column] - least[:, None], jnp.inf).clip(0)
    itself = rows[:, None] == rows

    def extend(_: Array, old: _Paths) -> _Paths:
        through = extra + old.length
        shorter = through.min(1) < old.length
        displaces = jnp.where(shorter, through.argmin(1).astype(jnp.int32), old.displaces)
        passes, end = itself | old.passes[displaces], old.end[displaces]
        changed = shorter.any() | (passes != old.passes).any() | (end != old.end).any()
        return _Paths(jnp.minimum(through.min(1), old.length), displaces, end, passes, changed)

    length, end = (on_free.min(1) - least).clip(0), on_free.argmin(1).astype(jnp.int32)
    return lax.while_loop(
        lambda paths: paths.changed,
        lambda paths: lax.fori_loop(0, _STEPS_A_CHECK, extend, paths, unroll=True),
        _Paths(length, rows, end, itself, (state.column >= 0).any()),
    )
