"""Overlapping tiles for a large image."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from jaxdet.config import require

DEFAULT_OVERLAP = 0.25
_SMALLEST_TILE, _LARGEST_OVERLAP, _MOST_TILES = 16, 0.5, 20_000


@dataclass(frozen=True)
class Tiling:
    """Squares of `size` pixels of the original, which share at least `overlap` of a side."""

    size: int
    overlap: float = DEFAULT_OVERLAP

    def __post_init__(self) -> None:
        require(
            self.size >= _SMALLEST_TILE,
            f"A tile's side is at least {_SMALLEST_TILE} pixels, not {self.size}.",
        )
        require(
            0 < self.overlap <= _LARGEST_OVERLAP,
            f"The overlap is a share above 0 and up to {_LARGEST_OVERLAP}, not {self.overlap}.",
        )

    def tiles(self, height: int, width: int) -> Int[np.ndarray, "tiles 4"]:
        """As xyxy, row by row and all of one size. An image that fits in one has none."""
        lefts, tops = np.meshgrid(self._starts(width), self._starts(height))
        require(
            lefts.size <= _MOST_TILES,
            f"An image of {width}x{height} would have {lefts.size} tiles, and the limit is "
            f"{_MOST_TILES}. Choose larger tiles.",
        )
        corners = np.stack([lefts.ravel(), tops.ravel()], axis=1)[: 0 if lefts.size == 1 else None]
        return np.hstack([corners, np.minimum(corners + self.size, (width, height))])

    def _starts(self, length: int) -> Int[np.ndarray, " tiles"]:
        room, stride = max(length - self.size, 0), self.size - math.ceil(self.overlap * self.size)
        return np.linspace(0, room, math.ceil(room / stride) + 1).round().astype(int)
