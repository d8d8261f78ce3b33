"""Masks on the host: as files hold them, and as small grids that each fill a box."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image

from jaxdet.data.sizing import Size

# As in COCO's files: polygons in pixels, or run lengths. None is an object without a mask.
Segmentation = list[list[float]] | dict[str, Any] | None
Rle = dict[str, Any]
Box = Sequence[float] | Float[np.ndarray, " 4"]

GRID_SIDE = 56  # twice that of a usual prediction
_FARTHEST = 10  # image sides; to draw a polygon takes time and memory for all its length


def to_rle(segmentation: Segmentation, size: Size) -> Rle | None:
    """Draws polygons exactly as pycocotools does. Raises ValueError for what is no mask."""
    from hotcoco import mask

    if isinstance(segmentation, dict):
        if list(segmentation.get("size") or ()) != list(size) or "counts" not in segmentation:
            raise ValueError(f"an RLE mask needs `counts`, and the image's `size`, {list(size)}")
        counts = segmentation["counts"]
        if isinstance(counts, list) and sum(counts) != math.prod(size):
            raise ValueError("an RLE mask's counts must add up to the image's pixels")
        return mask.merge([segmentation])
    parts: list[Any] = segmentation or []
    parts = parts if all(isinstance(part, list) for part in parts) else [parts]
    polygons = [np.array(part, float).reshape(-1, 2) for part in parts]
    if not all((abs(points) <= _FARTHEST * max(size)).all() for points in polygons):
        raise ValueError("a polygon's points must be finite, and near the image")
    drawn = [mask.fr_poly(points.ravel().tolist(), *size) for points in polygons if len(points) > 2]
    return mask.merge(drawn) if drawn else None


def encoded(pixels: Bool[np.ndarray, "height width"]) -> Rle:
    """Ready for JSON."""
    from hotcoco import mask

    rle = mask.encode(np.asfortranarray(pixels))
    return {"size": list(pixels.shape), "counts": rle["counts"].decode()}


def to_grid(rle: Rle | None, box: Box) -> UInt8[np.ndarray, "side side"]:
    """The box must lie within the image."""
    from hotcoco import mask

    if rle is None:
        return np.zeros((GRID_SIDE, GRID_SIDE), np.uint8)
    left, top, right, bottom = _pixels_around(box)
    near = Image.fromarray(mask.decode(rle)[top:bottom, left:right] * 255)
    window = box[0] - left, box[1] - top, box[2] - left, box[3] - top
    return np.asarray(near.resize((GRID_SIDE, GRID_SIDE), Image.Resampling.BILINEAR, window))


def regridded(
    grid: np.ndarray, frame: Box, window: Box, shape: tuple[int, ...]
) -> Float[np.ndarray, "rows columns"]:
    """A grid that fills `frame`, as cells that fill `window`. A frame may be mirrored."""

    def weights(axis: int) -> Float[np.ndarray, "new old"]:
        new, old = shape[1 - axis], grid.shape[1 - axis]
        centres = window[axis] + (np.arange(new) + 0.5) * (window[axis + 2] - window[axis]) / new
        shares = (centres[:, None] - frame[axis]) / (frame[axis + 2] - frame[axis] or math.nan)
        nearness = 1 - abs((shares * old - 0.5).clip(0, old - 1) - np.arange(old))
        return np.where((shares >= 0) & (shares <= 1) & (nearness > 0), nearness, 0)

    # einsum stays on this thread, where a matrix product would wake a pool
    return np.einsum("rw,cw->rc", np.einsum("rh,hw->rw", weights(1), grid), weights(0))


def pasted(
    grid: Float[np.ndarray, "side side"], box: Box, size: Size
) -> Bool[np.ndarray, "height width"]:
    """The pixels that are more the object's than not."""
    pixels = np.zeros(size, bool, order="F")
    left, top, right, bottom = window = np.clip(_pixels_around(box), 0, size[::-1] * 2).tolist()
    if left < right and top < bottom:
        shape = bottom - top, right - left
        pixels[top:bottom, left:right] = regridded(grid, box, window, shape) >= 0.5
    return pixels


class Placed(NamedTuple):
    """Objects' grids, and where each lies, right before left if it is mirrored."""

    grids: UInt8[np.ndarray, "objects side side"]
    frames: Float[np.ndarray, "objects 4"]

    def within(
        self, boxes: Float[np.ndarray, "objects 4"]
    ) -> UInt8[np.ndarray, "objects side side"]:
        """Each as a grid that fills its box."""
        grids = self.grids.copy()
        for grid, frame, box in zip(grids, self.frames, boxes, strict=True):
            if np.array_equal(frame[[2, 1, 0, 3]], box):
                grid[:] = grid[:, ::-1]
            elif not np.array_equal(frame, box):
                grid[:] = regridded(grid, frame, box, grid.shape).round()
        return grids

    def covered(self, window: Box) -> Placed:
        """Without what lies under this rectangle."""
        starts, ends = self.frames[:, :2, None], self.frames[:, 2:, None]
        centres = starts + (ends - starts) * (np.arange(GRID_SIDE) + 0.5) / GRID_SIDE
        across, down = (
            (window[i] < centres[:, i]) & (centres[:, i] < window[i + 2]) for i in (0, 1)
        )
        return self._replace(grids=self.grids * ~(down[:, :, None] & across[:, None]))


def _pixels_around(box: Box) -> tuple[int, int, int, int]:
    return math.floor(box[0]), math.floor(box[1]), math.ceil(box[2]), math.ceil(box[3])
