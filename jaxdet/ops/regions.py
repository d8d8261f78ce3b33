"""RoIAlign and RoIPool: a box's features on a small grid, from the level that suits its size."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdet.ops.boxes import area
from jaxdet.ops.table_sums import weighted_sums

Regions = Float[Array, "batch regions 4"]
Pooled = Float[Array, "batch regions size size channels"]
Points = Float[Array, "... size samples"]

_CELLS_ACROSS = 14  # FPN's rule: a box of 224 pixels reads the level of stride 16
_MASK_SAMPLES = 4


class Pyramid(NamedTuple):
    """The cells of all levels in one table. `sizes` are each image's own heights and widths."""

    cells: Float[Array, "batch cells channels"]
    sizes: Int[Array, "batch levels 2"]
    starts: Int[Array, " levels"]
    widths: Int[Array, " levels"]
    strides: Int[Array, " levels"]

    @classmethod
    def of(cls, levels: Sequence[tuple[Array, Array, int]]) -> Pyramid:
        """From each level's values [batch, height, width, channels], sizes and stride."""
        values, sizes, strides = zip(*levels, strict=True)
        cells = [x.reshape(len(x), -1, x.shape[-1]).astype(jnp.float32) for x in values]
        starts = np.cumsum([0, *(x.shape[1] for x in cells[:-1])])
        tables = map(jnp.array, (starts, [x.shape[2] for x in values], strides))
        return cls(jnp.concatenate(cells, axis=1), jnp.stack(sizes, axis=1), *tables)

    def level_for(self, boxes: Regions) -> Int[Array, "batch regions"]:
        """The coarsest on which a box spans 14 cells, or else the finest."""
        side = jnp.sqrt(area(boxes))[..., None] * (1 + 1e-6)
        return (side >= _CELLS_ACROSS * self.strides[1:]).sum(-1)

    def sizes_at(self, level: Int[Array, "batch regions"]) -> Int[Array, "batch regions 2"]:
        return jnp.take_along_axis(self.sizes, level[..., None], axis=1)

    def cells_at(
        self,
        level: Int[Array, "batch regions"],
        rows: Int[Array, "batch regions rows"],
        columns: Int[Array, "batch regions columns"],
    ) -> Int[Array, "batch regions rows columns"]:
        firsts = self.starts[level][..., None] + rows * self.widths[level][..., None]
        return firsts[..., None] + columns[..., None, :]

    def around(self, cell: Int[Array, "batch n"]) -> Float[Array, "batch n 3 3 channels"]:
        """The window on each of these cells of the table, with zeros beyond the image."""
        level = (cell[..., None] >= self.starts[1:]).sum(-1)
        places = jnp.stack(jnp.divmod(cell - self.starts[level], self.widths[level]), -1)
        places = places[..., None, :] + jnp.arange(-1, 2)[:, None]
        inside = (places >= 0) & (places < self.sizes_at(level)[..., None, :])
        index = self.cells_at(level, *jnp.unstack(jnp.where(inside, places, 0), axis=-1))
        windows = jax.vmap(lambda cells, own: cells[own])(self.cells, index)
        return windows * (inside[..., :, None, 0] & inside[..., None, :, 1])[..., None]


def roi_align(
    pyramid: Pyramid,
    boxes: Regions,
    size: int = 7,
    samples: int = 2,
    adaptive: bool = False,
    aligned: bool = True,
) -> Pooled:
    """Each bin is the mean of `samples` by `samples` bilinear readings. Boxes get no gradient.

    If `adaptive`, a bin is read once for each cell that it spans, up to `samples`. If not
    `aligned`, all is read half a cell too far, as in torchvision's detectors.
    """
    boxes = jax.lax.stop_gradient(boxes)
    level = pyramid.level_for(boxes)
    in_cells, lengths = boxes / pyramid.strides[level][..., None], pyramid.sizes_at(level)

    def taps(axis: int) -> list[tuple[Array, Array]]:
        low, high, length = in_cells[..., axis], in_cells[..., axis + 2], lengths[..., 1 - axis]
        low, high = (low - 0.5, high - 0.5) if aligned else (low, jnp.maximum(high, low + 1))
        points, shares = _points(low, high, size, samples, adaptive)
        last = length[..., None, None] - 1
        shares *= (points >= -1) & (points <= last + 1)
        points = jnp.nan_to_num(points).clip(0, last)
        before = points.astype(int)
        past = points - before
        return [(before, shares * (1 - past)), (jnp.minimum(before + 1, last), shares * past)]

    def by_bin(values: Array) -> Array:
        values = values.reshape(*level.shape, size, samples, size, samples).swapaxes(3, 4)
        return values.reshape(len(level), -1, samples**2)

    down, across = (jax.tree.map(lambda x: jax.lax.collapse(x, 2), taps(i)) for i in (1, 0))
    cells = [by_bin(pyramid.cells_at(level, y, x)) for y, _ in down for x, _ in across]
    shares = [by_bin(y[..., None] * x[..., None, :]) for _, y in down for _, x in across]
    sums = weighted_sums(pyramid.cells[:, :, None], cells, shares)
    return sums.reshape(*level.shape, size, size, -1)


def roi_pool(pyramid: Pyramid, boxes: Regions, size: int = 7) -> Pooled:
    """Fast R-CNN's. The box is rounded to whole cells, and each bin is the largest of its own."""
    level = pyramid.level_for(boxes)
    in_cells, lengths = boxes / pyramid.strides[level][..., None], pyramid.sizes_at(level)
    in_cells = (in_cells + jnp.sign(in_cells) / 2).astype(int)

    def bins(axis: int) -> tuple[Array, Array]:
        low, high = in_cells[..., axis, None], in_cells[..., axis + 2, None]
        edges = jnp.arange(size + 1) * (high - low + 1).clip(min=1)
        first, end = (
            (low + edge).clip(0, lengths[..., 1 - axis, None])
            for edge in (edges[..., :-1] // size, -(-edges[..., 1:] // size))
        )
        return first, end - first

    (top, heights), (left, widths) = bins(1), bins(0)
    cells, widest = jax.lax.stop_gradient(pyramid.cells), widths.max()

    def look(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, largest, where = state
        down, across = jnp.divmod(turn, widest)
        inside = (down < heights)[..., None] & (across < widths)[..., None, :]
        index = jnp.where(inside, pyramid.cells_at(level, top + down, left + across), 0)
        values = jax.vmap(lambda table, own: table[own])(cells, index)
        wins = inside[..., None] & (values > largest)
        return turn + 1, jnp.where(wins, values, largest), jnp.where(wins, index[..., None], where)

    shape = (*level.shape, size, size, cells.shape[-1])
    start = jnp.int32(0), jnp.full(shape, -jnp.inf), jnp.full(shape, -1)
    turns = heights.max() * widest
    *_, where = jax.lax.while_loop(lambda state: state[0] < turns, look, start)
    flat = jax.lax.collapse(where, 1, 4).clip(min=0)
    return jnp.where(where >= 0, jnp.take_along_axis(pyramid.cells, flat, 1).reshape(shape), 0)


def crop_masks(
    masks: Float[Array, "... height width"],
    frames: Float[Array, "... 4"],
    boxes: Float[Array, "... 4"],
    size: int,
) -> Float[Array, "... size size"]:
    """Masks that fill their `frames`, as seen through `boxes`. This is RoIAlign on each mask."""

    def weights(axis: int) -> Float[Array, "... size cells"]:
        cells, start = masks.shape[-1 - axis], frames[..., axis]
        scale = cells / (frames[..., axis + 2] - start)
        low, high = ((boxes[..., i] - start) * scale - 0.5 for i in (axis, axis + 2))
        points, shares = _points(low, high, size, _MASK_SAMPLES, adaptive=True)
        nearness = (1 - abs(points[..., None] - jnp.arange(cells))).clip(min=0)
        return (shares[..., None] * nearness).sum(-2)

    return weights(1) @ masks @ weights(0).mT


def _points(
    low: Float[Array, "..."], high: Float[Array, "..."], size: int, samples: int, adaptive: bool
) -> tuple[Points, Points]:
    """Where the bins of one axis are read, and each reading's share of its bin."""
    low, step = low[..., None, None], ((high - low) / size)[..., None, None]
    count = jnp.ceil(step).clip(1, samples) if adaptive else jnp.full_like(step, samples)
    points = low + step * (jnp.arange(size)[:, None] + (jnp.arange(samples) + 0.5) / count)
    return points, jnp.broadcast_to((jnp.arange(samples) < count) / count, points.shape)
