"""Weighted sums of a table's rows, and their gradients, without a copy of the rows that are read.

A sample reads an upper and a lower run of two rows. `starts[run]` is the first row of each, and
`coefficients[run][row]` are the weights.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt32

Table = Float[Array, "rows depth"]
Sums = Float[Array, "sums depth"]
Starts = list[UInt32[Array, "sums samples"]]
Coefficients = list[list[Float[Array, "sums samples"]]]

_SAMPLES_A_PASS = 8
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))

_entry = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
_read = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
_write = partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)


def weighted_sums(table: Table, coefficients: Coefficients, starts: Starts) -> Sums:
    """XLA fuses each turn of the loop into one parallel pass. Outside a loop it may not."""

    def add_sample(sample: Array, total: Sums) -> Sums:
        shares, rows = _column((coefficients, starts), sample)
        for run, row in _CORNERS:
            total += shares[run][row][:, None] * _take(table, rows[run] + row)
        return total

    sums, samples = starts[0].shape
    most = min(_SAMPLES_A_PASS, max(samples // 2, 1))  # XLA removes a loop of one turn
    unroll = max(n for n in range(1, most + 1) if samples % n == 0)
    return lax.fori_loop(0, samples, add_sample, jnp.zeros((sums, table.shape[1])), unroll=unroll)


def gradients_in_turn(
    table: Table, coefficients: Coefficients, starts: Starts, gradient: Sums
) -> tuple[Table, Coefficients]:
    """For a CPU kernel. It moves whole runs: LLVM would unroll a single row into scalar code."""
    (sums, samples), depth = starts[0].shape, table.shape[1]
    taps = jax.tree.map(jnp.ravel, (coefficients, starts))
    in_first_row = np.arange(2 * depth) < depth

    def one_sum(carried: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], list]:
        twice = jnp.tile(_entry(gradient, index), 2)

        def add_sample(sample: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            by_table, products = carried
            shares, rows = jax.tree.map(lambda each: _entry(each, index * samples + sample), taps)
            for run in (0, 1):
                at = rows[run] * depth
                share = jnp.where(in_first_row, shares[run][0], shares[run][1])
                by_table = _write(by_table, _read(by_table, at, 2 * depth) + share * twice, at)
                product = _read(table.ravel(), at, 2 * depth) * twice
                products = _write(products, product, (run * samples + sample) * 2 * depth)
            return by_table, products

        carried = lax.fori_loop(np.uint32(0), np.uint32(samples), add_sample, carried)
        dots = carried[1].reshape(-1, depth) @ jnp.ones(depth)  # faster than a sum
        dots = dots.reshape(2, samples, 2)
        return carried, [[dots[run, :, row] for row in (0, 1)] for run in (0, 1)]

    start = jnp.zeros(table.size), jnp.zeros(4 * samples * depth)
    (by_table, _), dots = lax.scan(one_sum, start, jnp.arange(sums, dtype=np.uint32))
    return by_table.reshape(table.shape), dots


def gradients_in_lockstep(
    table: Table, coefficients: Coefficients, starts: Starts, gradient: Sums
) -> tuple[Table, Coefficients]:
    """For accelerators: the first sample of every sum at once, then the second, and so on."""

    def add_sample(by_table: Table, sample: Array) -> tuple[Table, list]:
        shares, rows = _column((coefficients, starts), sample)
        for run, row in _CORNERS:
            by_table = by_table.at[rows[run] + row].add(shares[run][row][:, None] * gradient)
        dots = [[(_take(table, at + row) * gradient).sum(-1) for row in (0, 1)] for at in rows]
        return by_table, dots

    by_table, dots = lax.scan(add_sample, jnp.zeros_like(table), jnp.arange(starts[0].shape[1]))
    return by_table, jax.tree.map(jnp.transpose, dots)


def _column(taps: tuple[Coefficients, Starts], sample: Array) -> tuple[list, list]:
    return jax.tree.map(lambda each: _entry(each, sample, axis=1), taps)


def _take(table: Table, rows: UInt32[Array, " sums"]) -> Sums:
    return table.at[rows].get(mode="promise_in_bounds")
