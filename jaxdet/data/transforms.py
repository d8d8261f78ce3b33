"""Augmentation. A transform is any function of a sample and a random generator.

Transforms receive the image at its evaluation size, and their settings are relative to it, so
`image_size` scales them all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

from jaxdet.config import part, require
from jaxdet.data.sizing import Size, resize


class Sample(NamedTuple):
    image: Image.Image
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]

    @property
    def size(self) -> Size:
        return self.image.height, self.image.width

    def resized(self, size: Size) -> "Sample":
        if size == self.size:
            return self
        factors = np.divide(size, self.size)[::-1]
        return Sample(resize(self.image, size), self.boxes * np.tile(factors, 2), self.labels)

    def scaled(self, factor: float) -> "Sample":
        height, width = (max(1, round(side * factor)) for side in self.size)
        return self.resized((height, width))

    def fitted(self, size: Size) -> "Sample":
        """Scaled to just fit within `size`."""
        return self.scaled(np.divide(size, self.size).min())

    def cropped(self, left: int, top: int, right: int, bottom: int) -> "Sample":
        """Objects keep their visible part, and go if there is none."""
        boxes = self.boxes.clip((left, top) * 2, (right, bottom) * 2) - (left, top) * 2
        kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        return Sample(self.image.crop((left, top, right, bottom)), boxes[kept], self.labels[kept])


Transform = Callable[[Sample, np.random.Generator], Sample]


@part
@dataclass(frozen=True)
class RandomFlip:
    """Mirrors left and right."""

    probability: float = 0.5
    name = "flip"

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        if rng.random() >= self.probability:
            return sample
        boxes = sample.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (sample.image.width, 0) * 2
        return Sample(sample.image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), boxes, sample.labels)


@part
@dataclass(frozen=True)
class RandomResize:
    """Shrinks by a factor between `smallest` and 1."""

    smallest: float = 0.6
    name = "resize"

    def __post_init__(self) -> None:
        require(0 < self.smallest <= 1, f"resize.smallest must be in (0, 1], not {self.smallest}.")

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        return sample.scaled(rng.uniform(self.smallest, 1))


@part
@dataclass(frozen=True)
class RandomCrop:
    """Zooms in on a window whose sides are at least `smallest` of the image's."""

    smallest: float = 0.6
    probability: float = 0.5
    name = "crop"

    def __post_init__(self) -> None:
        require(0 < self.smallest <= 1, f"crop.smallest must be in (0, 1], not {self.smallest}.")

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        if rng.random() >= self.probability:
            return sample
        height, width = np.ceil(rng.uniform(self.smallest, 1, 2) * sample.size).astype(int)
        top, left = rng.integers(np.subtract(sample.size, (height, width)) + 1)
        return sample.cropped(left, top, left + width, top + height).fitted(sample.size)
