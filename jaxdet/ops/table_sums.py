"""Weighted sums of a table's rows, and their gradients, without a copy of the rows that are read.

A sample reads an upper and a lower run of two rows. `starts[run]` is the first row of each, within
its image's table, and `coefficients[run][row]` are their weights.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

Table = Float[Array, "batch heads cells depth"]
Sums = Float[Array, "batch queries heads depth"]
Starts = list[Int[Array, "batch queries heads*samples"]]
Coefficients = list[list[Float[Array, "batch queries heads*samples"]]]
Backward = Callable[[Table, Coefficients, Starts, Sums], tuple[Table, Coefficients]]

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))

_entry = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
_read = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
_write = partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)


def weighted_sums(table: Table, coefficients: Coefficients, starts: Starts) -> Sums:
    """Written out term by term, which XLA fuses into one parallel loop."""
    batch, heads, _, depth = table.shape
    rows, (coefficients, starts) = table.reshape(-1, depth), _by_sum(table, coefficients, starts)
    terms = (
        _take(rows, starts[run][:, sample] + row) * coefficients[run][row][:, sample, None]
        for sample in range(starts[0].shape[1])
        for run, row in _CORNERS
    )
    return sum(terms, next(terms)).reshape(batch, -1, heads, depth)


def gradients_in_turn(
    table: Table, coefficients: Coefficients, starts: Starts, gradient: Sums
) -> tuple[Table, Coefficients]:
    """For a CPU kernel. It moves whole runs: LLVM would unroll a single row into scalar code."""
    depth, shape = table.shape[-1], starts[0].shape
    sums, samples = gradient.size // depth, shape[-1] // table.shape[1]
    values, gradient = table.ravel(), gradient.reshape(sums, depth)
    coefficients, starts = jax.tree.map(jnp.ravel, _by_sum(table, coefficients, starts))
    in_first_row = np.arange(2 * depth) < depth

    def one_sum(carried: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], Array]:
        twice = jnp.tile(_entry(gradient, index), 2)

        def one_sample(sample: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            by_table, products = carried
            tap = index * samples + sample
            for run in (0, 1):
                at = _entry(starts[run], tap) * depth
                first, second = (_entry(each, tap) for each in coefficients[run])
                shares = jnp.where(in_first_row, first, second)
                by_table = _write(by_table, _read(by_table, at, 2 * depth) + shares * twice, at)
                product = _read(values, at, 2 * depth) * twice
                products = _write(products, product, (run * samples + sample) * 2 * depth)
            return by_table, products

        carried = lax.fori_loop(np.uint32(0), np.uint32(samples), one_sample, carried)
        return carried, carried[1].reshape(-1, depth) @ jnp.ones(depth)  # faster than a sum

    start = jnp.zeros_like(values), jnp.zeros(4 * samples * depth)
    (by_table, _), dots = lax.scan(one_sum, start, jnp.arange(sums, dtype=np.uint32))
    dots = dots.reshape(sums, 2, samples, 2)
    by_coefficient = [[dots[:, run, :, row].reshape(shape) for row in (0, 1)] for run in (0, 1)]
    return by_table.reshape(table.shape), by_coefficient


def gradients_in_lockstep(
    table: Table, coefficients: Coefficients, starts: Starts, gradient: Sums
) -> tuple[Table, Coefficients]:
    """For accelerators: every sum's first sample at once, then the second, and so on."""
    depth, shape = table.shape[-1], starts[0].shape
    rows, gradient = table.reshape(-1, depth), gradient.reshape(-1, depth)

    def one_sample(by_table: Array, taps: tuple[Coefficients, Starts]) -> tuple[Array, list]:
        shares, firsts = taps
        for run, row in _CORNERS:
            by_table = by_table.at[firsts[run] + row].add(shares[run][row][:, None] * gradient)
        dots = [
            [(_take(rows, first + row) * gradient).sum(-1) for row in (0, 1)] for first in firsts
        ]
        return by_table, dots

    by_sample = jax.tree.map(jnp.transpose, _by_sum(table, coefficients, starts))
    by_table, dots = lax.scan(one_sample, jnp.zeros_like(rows), by_sample)
    return by_table.reshape(table.shape), jax.tree.map(lambda each: each.T.reshape(shape), dots)


def _by_sum(
    table: Table, coefficients: Coefficients, starts: Starts
) -> tuple[Coefficients, Starts]:
    """Both as [sums, samples], with rows counted through the whole batch's tables."""
    batch, heads, cells, _ = table.shape
    first_rows = jnp.arange(batch)[:, None, None] * heads * cells
    starts = [(start + first_rows).astype(np.uint32) for start in starts]
    return jax.tree.map(lambda x: x.reshape(-1, x.shape[-1] // heads), (coefficients, starts))


def _take(
    rows: Float[Array, "rows depth"], indices: Int[Array, " sums"]
) -> Float[Array, "sums depth"]:
    return rows.at[indices].get(mode="promise_in_bounds")
