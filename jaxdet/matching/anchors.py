"""The boxes that a cell's predictions start from, and how to fit them to a dataset."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxdet.config import part, require, require_positive

Shapes = Float[np.ndarray, "anchors 2"]  # widths and heights, in pixels

_MOST_ROUNDS = 100


@dataclass(frozen=True, kw_only=True)
class Anchors(ABC):
    """Each cell has its level's shapes, centred `within_cell` of the way across it."""

    within_cell: float = 0.5

    @abstractmethod
    def shapes(self, strides: Sequence[int]) -> list[Shapes]:
        """Those of each level, from fine to coarse."""


@part
@dataclass(frozen=True)
class PyramidAnchors(Anchors):
    """From `side` strides up, in `scales` steps an octave, at each ratio of height to width.

    `rounded` takes sizes and corners to whole pixels, as torchvision does.
    """

    side: float = 4.0
    scales: int = 1
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    rounded: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "side", "scales")
        require(min(self.ratios, default=0) > 0, f"ratios must be above 0, not {self.ratios}.")

    def shapes(self, strides: Sequence[int]) -> list[Shapes]:
        def level(stride: int) -> Shapes:
            sides = self.side * stride * 2 ** (np.arange(self.scales) / self.scales)
            sides = np.floor(sides) if self.rounded else sides
            shapes = np.array([_stretched(s, 1 / ratio) for ratio in self.ratios for s in sides])
            return 2 * np.round(shapes / 2) if self.rounded else shapes

        return list(map(level, strides))


@part
@dataclass(frozen=True)
class DefaultBoxes(Anchors):
    """SSD's. A level has a square of its scale, one between that and the next, and both ways
    round of each of its `ratios`. Scales are shares of `side`, which no box exceeds.
    """

    scales: tuple[float, ...] = (0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05)
    ratios: tuple[tuple[float, ...], ...] = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,))
    side: float = 300.0

    def shapes(self, strides: Sequence[int]) -> list[Shapes]:
        require(
            len(self.ratios) == len(self.scales) - 1 == len(strides),
            f"For {len(strides)} levels, give as many lists of ratios, and one more scale.",
        )

        def level(scale: float, coarser: float, ratios: Sequence[float]) -> Shapes:
            oblongs = [_stretched(scale, r) for ratio in ratios for r in (ratio, 1 / ratio)]
            squares = [_stretched(side, 1) for side in (scale, math.sqrt(scale * coarser))]
            return self.side * np.minimum([*squares, *oblongs], 1)

        return list(map(level, self.scales[:-1], self.scales[1:], self.ratios, strict=True))


@part
@dataclass(frozen=True)
class ListedAnchors(Anchors):
    """Widths and heights in pixels, shared evenly among the levels by area. YOLOv3's by default."""

    sizes: tuple[tuple[float, ...], ...] = (
        *((10, 13), (16, 30), (33, 23)),
        *((30, 61), (62, 45), (59, 119)),
        *((116, 90), (156, 198), (373, 326)),
    )

    def __post_init__(self) -> None:
        are_pairs = all(np.shape(size) == (2,) and min(size) > 0 for size in self.sizes)
        require(are_pairs, f"sizes are pairs of a width and a height above 0, not {self.sizes}.")

    def shapes(self, strides: Sequence[int]) -> list[Shapes]:
        message = f"{len(self.sizes)} anchors are too few for {len(strides)} levels."
        require(len(self.sizes) >= len(strides), message)
        return np.array_split(np.array(sorted(self.sizes, key=math.prod), float), len(strides))


def fit_anchors(sizes: Shapes, count: int = 9) -> ListedAnchors:
    """YOLOv2's k-means, with 1 - IoU as the distance. `sizes` are as the model will see them.

    It starts from boxes spread evenly by area, and so needs no seed.
    """
    sizes = np.asarray(sizes, float).reshape(-1, 2)
    shapes, weights = np.unique(sizes[(sizes > 0).all(1)], axis=0, return_counts=True)
    require(len(shapes) > 0 and count > 0, "Fitting anchors takes a box and a count above 0.")
    middles = (np.arange(count) + 0.5) / count
    centres = shapes[np.argsort(shapes.prod(1))[(middles * len(shapes)).astype(int)]]
    nearest = np.full(len(shapes), -1)
    for _ in range(_MOST_ROUNDS):
        before, nearest = nearest, shape_iou(shapes, centres).argmax(1)
        if (before == nearest).all():
            break
        for index in np.unique(nearest):
            centres[index] = np.average(shapes[nearest == index], 0, weights[nearest == index])
    rounded = np.maximum(centres.round(1), 0.1).tolist()
    return ListedAnchors(tuple(sorted(map(tuple, rounded), key=math.prod)))


def shape_iou(a: Shapes, b: Shapes) -> Float[np.ndarray, "a b"]:
    """The IoU of boxes that share their centre."""
    shared = np.minimum(a[:, :1], b[:, 0]) * np.minimum(a[:, 1:], b[:, 1])
    return shared / (a.prod(1)[:, None] + b.prod(1) - shared)


def _stretched(side: float, width_to_height: float) -> tuple[float, float]:
    return side * math.sqrt(width_to_height), side / math.sqrt(width_to_height)
