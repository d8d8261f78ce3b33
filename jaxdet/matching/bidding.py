"""The forward and reverse auction for rectangular problems (Bertsekas and Castañon, 1992).

Targets bid for queries until each is within `step` of its best buy, and queries that nobody holds
cost nothing. The total is then within `targets * step` of the optimum.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxdet.config import part, require
from jaxdet.matching.assignment import Assignment
from jaxdet.matching.problem import Match, Problem, solve_each
from jaxdet.ops.vectors import Index, Scalar, extremes, first, put, two_cheapest

_STEP_RATIO = 8.0
_QUICK_BIDS_PER_TARGET = 16
# A bid must exceed this share of the amounts in play, or float32 would round it away.
_RESOLUTION = 2.0**-22


@part
@partial(jax.jit, static_argnames="tolerance")
def auction(
    cost: Float[Array, "... targets queries"],
    valid: Bool[Array, "... targets"],
    tolerance: float = 0.01,
) -> Match:
    """An assignment that costs less than `tolerance` above the optimum.

    The bound holds while float32 can resolve it: up to costs of about `tolerance * 1e6 / targets`.
    Surplus targets and non-finite costs are treated as in `hungarian`.
    """
    require(tolerance > 0, f"The auction's tolerance must be above 0, not {tolerance}.")
    cpu, default = (partial(_solve, bid, tolerance) for bid in (_bid, _bid_at_once))
    return solve_each(cost, valid, cpu=cpu, default=default)


class _Market(NamedTuple):
    state: Assignment
    paid: Float[Array, " rows"]  # cost plus price of the column that each row holds
    bids_left: Scalar


_Turn = tuple[_Market, Index]  # and who is served next, or -1 if that is not known


def _solve(bid: Callable[..., _Turn], tolerance: float, problem: Problem) -> Match:
    targets = problem.real.sum().astype(jnp.float32)
    final_step = tolerance / (targets + 1)
    empty = Assignment.empty(problem)

    def sell(price: Array, step: Scalar, bids: Scalar) -> _Market:
        market = _Market(
            empty._replace(price=price), jnp.zeros_like(problem.real, jnp.float32), bids
        )
        return _until_none(lambda s: s.waiting(problem), partial(bid, problem, step), market)

    def refine(round_: tuple[_Market, Scalar]) -> tuple[_Market, Scalar]:
        market, step = round_
        step = jnp.maximum(step / _STEP_RATIO, final_step)
        market = sell(market.state.price, step, 64 * (targets + 4) ** 2)
        market = _until_none(_overpriced, partial(_discount, problem, step), _from_zero(market))
        return market, step

    # Most problems settle at once in fine steps. A price war needs coarse steps first.
    market = sell(empty.price, final_step, _QUICK_BIDS_PER_TARGET * targets)
    at_war = market.state.waiting(problem).any()
    step = jnp.where(at_war, problem.spread + 2 * final_step, final_step)
    market, _ = lax.while_loop(lambda round_: round_[1] > final_step, refine, (market, step))
    state = market.state
    return Match(state.column, ~state.waiting(problem).any() & ~_overpriced(state).any())


def _until_none(
    pending: Callable[[Assignment], Bool[Array, " n"]],
    serve: Callable[[_Market, Index], _Turn],
    market: _Market,
) -> _Market:
    def is_open(turn: _Turn) -> Array:
        return (turn[1] < len(market.state.price)) & (turn[0].bids_left > 0)

    def serve_next(turn: _Turn) -> _Turn:
        market, known = serve(*turn)
        following = lax.cond(known >= 0, lambda: known, lambda: first(pending(market.state)))
        return market._replace(bids_left=market.bids_left - 1), following

    return lax.while_loop(is_open, serve_next, (market, first(pending(market.state))))[0]


def _offer(
    problem: Problem, step: Scalar, state: Assignment, costs: Float[Array, " columns"]
) -> tuple[Index, Scalar, Scalar]:
    """A row's best column, the rise that makes the second best as good, and what it then pays."""
    column, best, second = two_cheapest(costs + state.price, state.owner < 0)
    rise = jnp.minimum(second - best, problem.spread) + _resolved(step, best, state.price[column])
    return column, rise, best + rise


def _bid(problem: Problem, step: Scalar, market: _Market, row: Index) -> _Turn:
    state = market.state
    column, rise, paid = _offer(problem, step, state, problem.row(row))
    state = state._replace(price=put(state.price, column, state.price[column] + rise))
    market = market._replace(state=state.assign(row, column), paid=put(market.paid, row, paid))
    return market, state.owner[column]


def _bid_at_once(problem: Problem, step: Scalar, market: _Market, _: Index) -> _Turn:
    """All waiting rows bid, and each column goes to its highest bidder."""
    state, waiting = market.state, market.state.waiting(problem)
    column, rise, paid = jax.vmap(partial(_offer, problem, step, state))(problem.matrix())
    rivals = jnp.where((column[:, None] == column) & waiting, rise, -1)
    wins = waiting & (rivals.argmax(1) == jnp.arange(len(column)))
    outbid = ((state.column[:, None] == column) & waiting).any(1)
    held = jnp.where(wins, column, jnp.where(outbid, -1, state.column))
    state = Assignment.of(held, state.price.at[column].add(jnp.where(wins, rise, 0)))
    return market._replace(state=state, paid=jnp.where(wins, paid, market.paid)), jnp.int32(-1)


def _discount(problem: Problem, step: Scalar, market: _Market, column: Index) -> _Turn:
    """An unsold column lowers its price until one row prefers it, or to zero."""
    state, costs = market.state, problem.column(column)
    extra = jnp.where(problem.real, costs - market.paid, jnp.inf)
    row, best, second = two_cheapest(extra, problem.real)
    step = _resolved(step, best, market.paid[row])
    price = jnp.maximum(-second - step, 0)
    market = market._replace(state=state._replace(price=put(state.price, column, price)))
    sold = market._replace(
        state=market.state.assign(row, column), paid=put(market.paid, row, costs[row] + price)
    )
    return jax.tree.map(partial(jnp.where, -best > step), sold, market), jnp.int32(-1)


def _from_zero(market: _Market) -> _Market:
    """Lowers all prices by that of the cheapest column sold, which changes no preference."""
    state = market.state
    floor, _ = extremes(jnp.where(state.owner >= 0, state.price, jnp.inf))
    state = state._replace(price=jnp.maximum(state.price - floor, 0))
    return market._replace(state=state, paid=market.paid - floor)


def _overpriced(state: Assignment) -> Bool[Array, " columns"]:
    return (state.owner < 0) & (state.price > 0)


def _resolved(step: Scalar, *amounts: Scalar) -> Scalar:
    return jnp.maximum(step, _RESOLUTION * sum(map(jnp.abs, amounts)))
