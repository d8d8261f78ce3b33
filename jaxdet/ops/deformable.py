"""Multi-scale deformable attention: weighted sums of bilinear samples.

Each head's cells lie end to end in a table, so a sample reads two runs of two neighbouring cells.
Neither pass stores what it reads.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxdet.ops import table_sums
from jaxdet.ops.kernels import run_batch
from jaxdet.ops.table_sums import Coefficients, Starts, Sums, Table

Shapes = tuple[tuple[int, int], ...]
Locations = Float[Array, "batch queries heads levels points 2"]
Weights = Float[Array, "batch queries heads levels points"]


def deformable_attention(
    value: Float[Array, "batch cells heads depth"],
    level_shapes: Sequence[Sequence[int]],
    locations: Locations,
    weights: Weights,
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
    table = jnp.pad(value.swapaxes(1, 2), ((0, 0), (0, 0), (0, _spare_cells(shapes)), (0, 0)))
    arrays = (jnp.asarray(array, jnp.float32) for array in (table, locations, weights))
    return _sample(shapes, *arrays).reshape(shape).astype(value.dtype)


def _spare_cells(shapes: Shapes) -> int:
    """A run is two cells long even on a level that is one cell wide."""
    return int(shapes[-1][1] == 1)


def _taps(shapes: Shapes, locations: Locations, weights: Weights) -> tuple[Coefficients, Starts]:
    """What each sample reads from its image's table."""
    batch, queries, heads, levels, points = weights.shape
    heights, widths = np.array(shapes).T
    level_starts = np.cumsum([0, *(heights * widths)])
    starts = (
        level_starts[:-1] + (level_starts[-1] + _spare_cells(shapes)) * np.arange(heads)[:, None]
    )
    # One long last axis, which is what XLA vectorises.
    height, width, start = (
        np.broadcast_to(each[..., None], (heads, levels, points)).ravel().astype(np.int32)
        for each in (heights, widths, starts)
    )
    locations, weights = (
        locations.reshape(batch, queries, -1, 2),
        weights.reshape(batch, queries, -1),
    )
    column, across = _neighbours(locations[..., 0], width)
    row, down = _neighbours(locations[..., 1], height)
    upper = row * width + column + start
    coefficients = [[weights * vertical * horizontal for horizontal in across] for vertical in down]
    return coefficients, [upper, upper + width * (height > 1)]


def _neighbours(fraction: Array, size: np.ndarray) -> tuple[Array, list[Array]]:
    """Along one axis: the first of two cells on the level, and the share of each."""
    # Multiplying last leaves no multiply-add to fuse, so every copy of this rounds alike.
    position = (fraction - 0.5 / size) * size
    below = jnp.floor(position)
    beyond, first = position - below, jnp.clip(below, 0, np.maximum(size - 2, 0))
    shares = [
        jnp.where(cell == below, 1 - beyond, 0)
        + jnp.where((cell == below + 1) & (cell < size), beyond, 0)
        for cell in (first, first + 1)
    ]
    return first.astype(jnp.int32), shares


# XLA may compute a location twice with different rounding, and so pair one cell's index with
# another's share. A kernel's boundary prevents that on a CPU, and a barrier elsewhere.
@partial(jax.jit, static_argnums=0)
def _forward(shapes: Shapes, table: Table, locations: Locations, weights: Weights) -> Sums:
    def behind_barrier(*inputs: Array) -> tuple[Coefficients, Starts]:
        return _taps(shapes, *lax.optimization_barrier(inputs))

    taps = run_batch(locations, weights, cpu=partial(_taps, shapes), default=behind_barrier)
    return table_sums.weighted_sums(table, *taps)


@partial(jax.jit, static_argnums=0)
def _backward(
    shapes: Shapes, inputs: tuple[Table, Locations, Weights], gradient: Sums
) -> tuple[Table, Locations, Weights]:
    def gradients(method: table_sums.Backward, inputs: tuple, gradient: Sums) -> tuple:
        table, *sampling = lax.optimization_barrier(inputs)
        coefficients, pull_back, starts = jax.vjp(partial(_taps, shapes), *sampling, has_aux=True)
        by_table, by_coefficient = method(table, coefficients, starts, gradient)
        return by_table, *pull_back(by_coefficient)

    return run_batch(
        inputs,
        gradient,
        cpu=partial(gradients, table_sums.gradients_in_turn),
        default=partial(gradients, table_sums.gradients_in_lockstep),
    )


_sample = jax.custom_vjp(_forward, nondiff_argnums=(0,))
_sample.defvjp(lambda shapes, *inputs: (_forward(shapes, *inputs), inputs), _backward)
