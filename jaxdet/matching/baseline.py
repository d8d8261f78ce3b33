"""Greedy matching: the baseline that shows what optimal matching is worth."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxdet.config import part
from jaxdet.matching.assignment import Assignment
from jaxdet.matching.problem import Match, Problem, solve_each
from jaxdet.ops.vectors import Index, cheapest, first


@part
@jax.jit
def greedy(cost: Float[Array, "... targets queries"], valid: Bool[Array, "... targets"]) -> Match:
    """Gives each target in turn its cheapest free query."""
    return solve_each(cost, valid, cpu=_solve, default=_solve)


def _solve(problem: Problem) -> Match:
    def add_target(_: Index, state: Assignment) -> Assignment:
        row = first(state.waiting(problem))
        free = (state.owner < 0) & (jnp.arange(problem.columns) < problem.queries)
        column, _ = cheapest(jnp.where(free, problem.row(row), jnp.inf), free)
        return state.assign(row, column)

    matches = jnp.minimum(problem.real.sum(), problem.queries)
    state = lax.fori_loop(0, matches, add_target, Assignment.empty(problem))
    return Match(state.column, jnp.array(True))
