"""A picture that is not yet painted: where its source images lie, and its objects.

Transforms move only these coordinates, the images' and the objects' by the same arithmetic. However
many there are, each source is decoded and resampled once, and only if it stays visible.
"""

from collections.abc import Callable
from functools import reduce
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jaxdet.data.boxes import areas
from jaxdet.data.images import Pixels
from jaxdet.data.masks import Placed
from jaxdet.data.sizing import Size

Window = tuple[float, float, float, float]  # left, top, right, bottom
Tint = Float[np.ndarray, "4 4"]  # maps (red, green, blue, 1)


class Layer(NamedTuple):
    """`frame` is where the whole source lies, right before left if it is mirrored."""

    pixels: Callable[[int], Pixels]  # reduced by 1, 2, 4 or 8
    size: Size
    frame: Window
    visible: Window
    opacity: float = 1.0
    tint: Tint | None = None


class Scene(NamedTuple):
    size: Size
    layers: tuple[Layer, ...]
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]
    masks: Placed | None = None
    proposals: Float[np.ndarray, "proposals 4"] | None = None

    @classmethod
    def of(
        cls, pixels: Callable[[int], Pixels], size: Size, boxes: np.ndarray, labels: np.ndarray
    ) -> Scene:
        whole = (0, 0, size[1], size[0])
        return cls(size, (Layer(pixels, size, whole, whole),), boxes, labels)

    def mirrored(self) -> Scene:
        return self._moved(self.size, -1, 1, self.size[1], 0)

    def resized(self, size: Size) -> Scene:
        if size == self.size:
            return self
        return self._moved(size, size[1] / self.size[1], size[0] / self.size[0], 0, 0)

    def scaled(self, factor: float) -> Scene:
        height, width = (max(1, round(side * factor)) for side in self.size)
        return self.resized((height, width))

    def fitted(self, size: Size) -> Scene:
        """Scaled to just fit within `size`."""
        return self.scaled(min(size[0] / self.size[0], size[1] / self.size[1]))

    def cropped(
        self, left: int, top: int, right: int, bottom: int, least_visible: float = 0.0
    ) -> Scene:
        """The window may reach beyond the picture. Objects keep their visible part, if enough."""
        height, width = bottom - top, right - left
        moved = self._moved((height, width), 1, 1, -left, -top)
        layers = []
        for layer in moved.layers:
            x1, y1, x2, y2 = layer.visible
            visible = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
            if visible[0] < visible[2] and visible[1] < visible[3]:
                layers.append(layer._replace(visible=visible))
        boxes = np.minimum(np.maximum(moved.boxes, 0), (width, height) * 2)
        proposals = moved.proposals
        if proposals is not None:
            proposals = proposals.clip(0, (width, height) * 2)
            proposals = proposals[areas(proposals) > 0]
        scene = moved._replace(layers=tuple(layers), boxes=boxes, proposals=proposals)
        return scene.keeping(areas(boxes) > least_visible * areas(self.boxes))

    def placed(self, left: int, top: int, size: Size, least_visible: float = 0.0) -> Scene:
        """With its corner at this place of a picture of another size."""
        return self.cropped(-left, -top, size[1] - left, size[0] - top, least_visible)

    def keeping(self, objects: Bool[np.ndarray, " objects"]) -> Scene:
        masks = self.masks and Placed(*(column[objects] for column in self.masks))
        boxes, labels = self.boxes[objects], self.labels[objects]
        return Scene(self.size, self.layers, boxes, labels, masks, self.proposals)

    def blank(self, size: Size) -> Scene:
        proposals = None if self.proposals is None else self.proposals[:0]
        empty = self.keeping(np.zeros(len(self.boxes), bool))
        return empty._replace(size=size, layers=(), proposals=proposals)

    def mask_grids(self) -> UInt8[np.ndarray, "objects side side"] | None:
        return None if self.masks is None else self.masks.within(self.boxes)

    def under(self, other: Scene) -> Scene:
        boxes, labels = (np.concatenate(pair) for pair in zip(self[2:4], other[2:4], strict=True))
        masks, proposals = self.masks, self.proposals
        if masks and other.masks:
            opaque = (layer.visible for layer in other.layers if layer.opacity == 1)
            masks = reduce(Placed.covered, opaque, masks)
            masks = Placed(*map(np.concatenate, zip(masks, other.masks, strict=True)))
        if proposals is not None and other.proposals is not None:
            ranks = np.r_[: len(proposals), : len(other.proposals)]  # the best of both stay first
            proposals = np.vstack([proposals, other.proposals])[ranks.argsort(kind="stable")]
        return Scene(self.size, self.layers + other.layers, boxes, labels, masks, proposals)

    def _moved(self, size: Size, across: float, down: float, dx: float, dy: float) -> Scene:
        def move(x1: float, y1: float, x2: float, y2: float) -> Window:
            return x1 * across + dx, y1 * down + dy, x2 * across + dx, y2 * down + dy

        order = (2, 1, 0, 3) if across < 0 else (0, 1, 2, 3)
        layers = tuple(
            Layer(pixels, own, move(*frame), move(*itemgetter(*order)(visible)), opacity, tint)
            for pixels, own, frame, visible, opacity, tint in self.layers
        )
        scale, shift = (across, down) * 2, (dx, dy) * 2
        boxes = self.boxes.take(order, axis=1) * scale + shift
        masks = self.masks and self.masks._replace(frames=self.masks.frames * scale + shift)
        proposals = None if self.proposals is None else self.proposals[:, order] * scale + shift
        return Scene(size, layers, boxes, self.labels, masks, proposals)
