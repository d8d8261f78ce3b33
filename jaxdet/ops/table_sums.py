"""Weighted sums of a table's rows, and their gradients, without a copy of the rows that are read.

`cells` and `shares` are lists, with one entry for each corner of a sample. Each head of each query
sums its own samples, from its own part of the cells.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxdet import portable
from jaxdet.ops.kernels import run_batch

Table = Float[Array, "batch cells heads depth"]
Cells = list[Int[Array, "batch queries heads*samples"]]
Shares = list[Float[Array, "batch queries heads*samples"]]
Sums = Float[Array, "batch queries heads depth"]

_SAMPLES_A_PASS = 8

_entry = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
_read = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
_write = partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)


@jax.jit
def _forward(table: Table, cells: Cells, shares: Shares) -> Sums:
    """XLA fuses each turn of the loop into one parallel pass. Outside a loop it may not."""
    (batch, _, heads, depth), (_, queries, taps) = table.shape, cells[0].shape

    def add_sample(sample: Array, total: Sums) -> Sums:
        for cell, share in _corners(cells, shares, heads, sample):
            total += share[..., None] * _take(table, cell)
        return total

    samples = taps // heads
    most = min(_SAMPLES_A_PASS, max(samples // 2, 1))  # XLA removes a loop of one turn
    unroll = max(n for n in range(1, most + 1) if samples % n == 0)
    start = jnp.zeros((batch, queries, heads, depth))
    return lax.fori_loop(0, samples, add_sample, start, unroll=unroll)


@jax.jit
def _backward(inputs: tuple[Table, Cells, Shares], gradient: Sums) -> tuple[Table, None, Shares]:
    table, cells, shares = inputs
    by_head = (*gradient.shape[:3], -1)
    products = [_take(table, cell.reshape(by_head)) * gradient[..., None, :] for cell in cells]
    # One pass for all corners. XLA would hand a single sum to a library, and write out its input.
    dots = lax.reduce(products, [np.float32(0)] * len(cells), partial(jax.tree.map, lax.add), (4,))
    cpu, default = (partial(f, table.shape[1]) for f in (_scatter_in_turn, _scatter_at_once))
    by_table = run_batch(cells, shares, gradient, cpu=cpu, default=default)
    return by_table, None, [each.reshape(cells[0].shape) for each in dots]


_fused_sums = jax.custom_vjp(_forward)
_fused_sums.defvjp(lambda *inputs: (_forward(*inputs), inputs), _backward)


def weighted_sums(table: Table, cells: Cells, shares: Shares) -> Sums:
    if not portable.plain.value:
        return _fused_sums(table, cells, shares)
    by_head = (*cells[0].shape[:2], table.shape[2], -1)
    cell, share = (jnp.concatenate([x.reshape(by_head) for x in xs], -1) for xs in (cells, shares))
    return jnp.einsum("bqhs,bqhsd->bqhd", share, _take(table, cell))


def _corners(cells: Cells, shares: Shares, heads: int, sample: Array) -> list[tuple[Array, ...]]:
    """Each corner's cell and share for one sample of every sum, as [batch, queries, heads]."""
    return [
        tuple(_entry(x.reshape(*x.shape[:2], heads, -1), sample, axis=3) for x in corner)
        for corner in zip(cells, shares, strict=True)
    ]


def _rows(table: Table, cell: Int[Array, "batch queries heads *samples"]) -> Array:
    image, head = (lax.broadcasted_iota(np.uint32, cell.shape, axis) for axis in (0, 2))
    return (image * table.shape[1] + cell.astype(np.uint32)) * table.shape[2] + head


def _take(table: Table, cell: Int[Array, "batch queries heads *samples"]) -> Array:
    return lax.collapse(table, 0, 3).at[_rows(table, cell)].get(mode="promise_in_bounds")


def _scatter_in_turn(length: int, cells: Cells, shares: Shares, gradient: Sums) -> Table:
    batch, queries, heads, depth = gradient.shape
    samples = cells[0].shape[-1] // heads

    def add_sum(index: Array, by_table: Array) -> Array:
        own = _entry(lax.collapse(gradient, 0, 3), index)
        first_row = index // (queries * heads) * (length * heads) + index % heads

        def add_sample(sample: Array, by_table: Array) -> Array:
            for corner in zip(cells, shares, strict=True):
                cell, share = (_entry(x.ravel(), index * samples + sample) for x in corner)
                at = (first_row + cell.astype(np.uint32) * heads) * depth
                total = _read(by_table, at, depth) + share * own
                by_table = _write(by_table, _kept_as_a_loop(total), at)
            return by_table

        return lax.fori_loop(np.uint32(0), np.uint32(samples), add_sample, by_table)

    sums, zeros = np.uint32(batch * queries * heads), jnp.zeros(batch * length * heads * depth)
    return lax.fori_loop(np.uint32(0), sums, add_sum, zeros).reshape(batch, length, heads, depth)


def _kept_as_a_loop(row: Array) -> Array:
    """Flushes subnormals, as XLA does anyway. LLVM would unroll a lighter loop into scalar code."""
    return jnp.where(abs(row) < np.finfo(np.float32).tiny, 0, row)


def _scatter_at_once(length: int, cells: Cells, shares: Shares, gradient: Sums) -> Table:
    """On a GPU, XLA computes the updates within the scatter, so they are never stored."""
    batch, queries, heads, depth = gradient.shape
    zeros = jnp.zeros((batch, length, heads, depth))
    by_row = lax.collapse(zeros, 0, 3)
    for corner in zip(cells, shares, strict=True):
        cell, share = (each.reshape(batch, queries, heads, -1) for each in corner)
        updates = share[..., None] * gradient[..., None, :]
        by_row = by_row.at[_rows(zeros, cell)].add(updates, mode="promise_in_bounds")
    return by_row.reshape(zeros.shape)
