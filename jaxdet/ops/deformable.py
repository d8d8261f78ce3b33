"""Multi-scale deformable attention: weighted sums of bilinear samples.

Each head's cells lie end to end in a table, so a sample reads two runs of two neighbouring cells.
Neither pass stores what it reads.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxdet.ops import table_sums
from jaxdet.ops.kernels import run_batch
from jaxdet.ops.table_sums import Coefficients, Starts

Shapes = tuple[tuple[int, int], ...]
Table = Float[Array, "batch heads cells depth"]
Sums = Float[Array, "batch queries heads depth"]
# One long last axis, which is what XLA vectorises.
PerSample = Float[Array, "batch queries heads*levels*points"]


class _Layout(NamedTuple):
    shapes: Shapes
    heads: int
    points: int

    @property
    def spare_cells(self) -> int:
        """A run is two cells long even on a level that is one cell wide."""
        return int(self.shapes[-1][1] == 1)

    def each_sample(self, values: Int[np.ndarray, "*heads levels"]) -> Int[np.ndarray, " samples"]:
        shape = self.heads, len(self.shapes), self.points
        return np.broadcast_to(values[..., None], shape).ravel().astype(np.int32)


class _Samples(NamedTuple):
    """Places are in cells, from the centre of a level's first."""

    x: PerSample
    y: PerSample
    weights: PerSample


def deformable_attention(
    value: Float[Array, "batch cells heads depth"],
    level_shapes: Sequence[Sequence[int]],
    locations: Float[Array, "batch queries heads levels points 2"],
    weights: Float[Array, "batch queries heads levels points"],
) -> Float[Array, "batch queries heads*depth"]:
    """`value` lists each level's cells row by row, and `level_shapes` are static (height, width).

    Locations are x and y from 0 to 1 across a level. Values sit at the centres of cells, and are
    zero outside. Sampling is done in float32.
    """
    shapes = tuple((int(height), int(width)) for height, width in level_shapes)
    fits = value.ndim == 4 and locations.ndim == 6 and locations.shape == (*weights.shape, 2)
    cells = sum(height * width for height, width in shapes)
    if not fits or (len(weights), cells, *weights.shape[2:4]) != (*value.shape[:3], len(shapes)):
        raise ValueError(
            "deformable_attention takes value [batch, cells, heads, depth], locations [batch, "
            "queries, heads, levels, points, 2] and weights to match, not "
            f"{value.shape}, {locations.shape} and {weights.shape} for levels {shapes}."
        )
    shape = (*weights.shape[:2], value.shape[2] * value.shape[3])
    if not (value.size and weights.size):
        return jnp.zeros(shape, value.dtype)
    layout = _Layout(shapes, *weights.shape[2::2])
    table = jnp.pad(value.swapaxes(1, 2), ((0, 0), (0, 0), (0, layout.spare_cells), (0, 0)))
    height, width = map(layout.each_sample, np.array(shapes).T)
    x, y, weights = (
        jnp.asarray(each, jnp.float32).reshape(*shape[:2], -1)
        for each in (locations[..., 0], locations[..., 1], weights)
    )
    samples = _Samples(x * width - 0.5, y * height - 0.5, weights)
    return _sample(layout, table.astype(jnp.float32), samples).reshape(shape).astype(value.dtype)


def _taps(layout: _Layout, samples: _Samples) -> tuple[Coefficients, Starts]:
    """What each sample reads from its image's table."""
    # A place computed twice, and rounded apart, would pair one cell with another's share. On a
    # CPU barriers do not stop that, and the kernel's boundary does.
    x, y, weights = lax.optimization_barrier(samples)
    heights, widths = np.array(layout.shapes).T
    *level_starts, cells = np.cumsum([0, *(heights * widths)])
    firsts = level_starts + (cells + layout.spare_cells) * np.arange(layout.heads)[:, None]
    height, width, first = map(layout.each_sample, (heights, widths, firsts))
    (column, across), (row, down) = _neighbours(x, width), _neighbours(y, height)
    upper = row * width + column + first
    coefficients = [[weights * vertical * horizontal for horizontal in across] for vertical in down]
    return coefficients, [upper, upper + width * (height > 1)]


def _neighbours(place: PerSample, size: np.ndarray) -> tuple[Array, list[PerSample]]:
    """Along one axis: the first of two cells on the level, and the share of each."""
    below = jnp.floor(place)
    beyond, first = place - below, jnp.clip(below, 0, np.maximum(size - 2, 0))
    shares = [
        jnp.where(cell == below, 1 - beyond, 0)
        + jnp.where((cell == below + 1) & (cell < size), beyond, 0)
        for cell in (first, first + 1)
    ]
    return first.astype(jnp.int32), shares


def _as_one_table(
    table: Table, coefficients: list, starts: list
) -> tuple[Array, Coefficients, Starts]:
    batch, heads, cells, _ = table.shape
    first_rows = heads * cells * jnp.arange(batch)[:, None, None]
    starts = [(each + first_rows).astype(np.uint32) for each in starts]
    by_sum = jax.tree.map(lambda x: x.reshape(-1, x.shape[-1] // heads), (coefficients, starts))
    return lax.collapse(table, 0, 3), *by_sum


@partial(jax.jit, static_argnums=0)
def _forward(layout: _Layout, table: Table, samples: _Samples) -> Sums:
    taps = run_batch(samples, cpu=partial(_taps, layout), default=partial(_taps, layout))
    sums = table_sums.weighted_sums(*_as_one_table(table, *taps))
    return sums.reshape(*samples.x.shape[:2], layout.heads, -1)


@partial(jax.jit, static_argnums=0)
def _backward(
    layout: _Layout, inputs: tuple[Table, _Samples], gradient: Sums
) -> tuple[Table, _Samples]:
    def gradients(method: Callable, table: Table, samples: _Samples, gradient: Sums) -> tuple:
        coefficients, pull_back, starts = jax.vjp(partial(_taps, layout), samples, has_aux=True)
        by_row, by_coefficient = method(
            *_as_one_table(table, coefficients, starts), lax.collapse(gradient, 0, 3)
        )
        by_coefficient = jax.tree.map(lambda each: each.reshape(samples.x.shape), by_coefficient)
        return by_row.reshape(table.shape), *pull_back(by_coefficient)

    cpu = partial(gradients, table_sums.gradients_in_turn)
    default = partial(gradients, table_sums.gradients_in_lockstep)
    return run_batch(*inputs, gradient, cpu=cpu, default=default)


_sample = jax.custom_vjp(_forward, nondiff_argnums=(0,))
_sample.defvjp(lambda layout, *inputs: (_forward(layout, *inputs), inputs), _backward)
