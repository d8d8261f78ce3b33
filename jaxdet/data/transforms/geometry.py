"""Transforms that mirror, scale and crop one image."""

import math
from dataclasses import dataclass

import numpy as np

from jaxdet.config import part, require
from jaxdet.data.boxes import iou
from jaxdet.data.sizing import Size, Sizing
from jaxdet.data.transforms.pipeline import BuiltIn, Context, Rng, require_shares
from jaxdet.data.transforms.scene import Scene

_IOU_CROP_TRIALS = 50


@part
@dataclass(frozen=True)
class RandomFlip(BuiltIn):
    """Mirrors left and right."""

    probability: float = 0.5
    name = "flip"

    def __post_init__(self) -> None:
        require_shares(self, "probability")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        return scene.mirrored() if rng.random() < self.probability else scene


@part
@dataclass(frozen=True)
class RandomResize(BuiltIn):
    """Shrinks by a factor between `smallest` and 1."""

    smallest: float = 0.6
    name = "resize"

    def __post_init__(self) -> None:
        require(0 < self.smallest <= 1, f"resize.smallest must be in (0, 1], not {self.smallest}.")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        return scene.scaled(rng.uniform(self.smallest, 1))


@part
@dataclass(frozen=True)
class RandomCrop(BuiltIn):
    """Zooms in on a window whose sides are at least `smallest` of the image's."""

    smallest: float = 0.6
    probability: float = 0.5
    name = "crop"

    def __post_init__(self) -> None:
        require(0 < self.smallest <= 1, f"crop.smallest must be in (0, 1], not {self.smallest}.")
        require_shares(self, "probability")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        if rng.random() >= self.probability:
            return scene
        height, width = (math.ceil(rng.uniform(self.smallest, 1) * side) for side in scene.size)
        return _cropped_anywhere(scene, (height, width), rng).fitted(scene.size)


@part
@dataclass(frozen=True)
class DetrMultiScale(BuiltIn):
    """DETR's scales and crop. The sides below are the paper's, for a short side of 800."""

    crop_probability: float = 0.5
    name = "multi_scale"

    def __post_init__(self) -> None:
        require_shares(self, "crop_probability")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        unit = (context.sizing.short_side or min(scene.size)) / 800
        if rng.random() < self.crop_probability:
            scene = scene.scaled(unit * 100 * int(rng.integers(4, 7)) / min(scene.size))
            height, width = (
                math.ceil(rng.uniform(min(side, 384 * unit), min(side, 600 * unit)))
                for side in scene.size
            )
            scene = _cropped_anywhere(scene, (height, width), rng)
        short_side = max(1, round(unit * (480 + 32 * int(rng.integers(11)))))
        return scene.resized(Sizing(context.sizing.long_side, short_side).resized(scene.size))


@part
@dataclass(frozen=True)
class LargeScaleJitter(BuiltIn):
    """Scales by a factor between the two, then crops what does not fit on the canvas."""

    smallest: float = 0.1
    largest: float = 2.0
    name = "scale_jitter"

    def __post_init__(self) -> None:
        require(0 < self.smallest <= self.largest, "scale_jitter needs 0 < smallest <= largest.")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        scene = scene.scaled(rng.uniform(self.smallest, self.largest))
        height, width = map(min, scene.size, context.canvas, strict=True)
        return _cropped_anywhere(scene, (height, width), rng)


@part
@dataclass(frozen=True)
class ZoomOut(BuiltIn):
    """Shrinks the image up to `largest` times, and puts it anywhere on grey of its former size."""

    largest: float = 4.0
    probability: float = 0.5
    name = "zoom_out"

    def __post_init__(self) -> None:
        require(self.largest >= 1, f"zoom_out.largest must be at least 1, not {self.largest}.")
        require_shares(self, "probability")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        if rng.random() >= self.probability:
            return scene
        small = scene.scaled(1 / rng.uniform(1, self.largest))
        top, left = _anywhere(scene.size, small.size, rng)
        return small.placed(left, top, scene.size)


@part
@dataclass(frozen=True)
class IouCrop(BuiltIn):
    """SSD's crop: zooms in on a window whose IoU with some object reaches one of `overlaps`.

    Objects stay if their centre is in the window. Without such a window the image stays whole.
    """

    overlaps: tuple[float, ...] = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
    smallest: float = 0.3
    probability: float = 6 / 7
    name = "iou_crop"

    def __post_init__(self) -> None:
        require(bool(self.overlaps), "iou_crop.overlaps needs at least one value.")
        require_shares(self, "smallest", "probability")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        if rng.random() >= self.probability:
            return scene
        whole, boxes = np.array(scene.size[::-1]), scene.boxes
        sides = np.ceil(rng.uniform(self.smallest, 1, (_IOU_CROP_TRIALS, 1, 2)) * whole)
        corner = np.floor(rng.random(sides.shape) * (whole - sides + 1))
        windows = np.concatenate([corner, corner + sides], axis=-1)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        inside = ((corner < centres) & (centres < corner + sides)).all(axis=-1)
        compact = sides.max(axis=-1) <= 2 * sides.min(axis=-1)
        least = self.overlaps[rng.integers(len(self.overlaps))]
        fits = (inside & compact & (iou(windows, boxes) >= least)).any(axis=1)
        if not fits.any():
            return scene
        window = windows[fits.argmax(), 0].astype(int).tolist()
        return scene.keeping(inside[fits.argmax()]).cropped(*window).fitted(scene.size)


def _anywhere(whole: Size, part: Size, rng: Rng) -> list[int]:
    """A top and a left."""
    return [int(rng.integers(a - b + 1)) for a, b in zip(whole, part, strict=True)]


def _cropped_anywhere(scene: Scene, size: Size, rng: Rng) -> Scene:
    top, left = _anywhere(scene.size, size, rng)
    return scene.cropped(left, top, left + size[1], top + size[0])
