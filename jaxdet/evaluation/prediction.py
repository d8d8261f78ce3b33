"""One image's detections, in the user's terms."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from jaxdet.data import Category
from jaxdet.data.boxes import to_xywh
from jaxdet.data.drawing import contact_sheet, draw
from jaxdet.data.images import ImageLike, read_image
from jaxdet.data.masks import Rle, encoded, pasted
from jaxdet.data.sizing import Size
from jaxdet.data.transforms.pipeline import AnySample, as_sample
from jaxdet.errors import UserError

_SHOWN_SIDE, _SHOWN_IMAGES = 1024, 12


@dataclass(frozen=True, eq=False)
class Prediction:
    """Boxes are xyxy in the original, upright image's pixels. Labels index `classes`.

    An image that could not be read has an `error`, and no boxes. A model that segments
    gives `mask_grids`, which each fill their box in an image of `size`.
    """

    boxes: Float[np.ndarray, "detections 4"]
    scores: Float[np.ndarray, " detections"]
    labels: Int[np.ndarray, " detections"]
    classes: tuple[Category, ...] = field(repr=False)
    source: ImageLike | None = field(default=None, repr=False)
    error: str | None = None
    mask_grids: Float[np.ndarray, "detections side side"] | None = field(default=None, repr=False)
    size: Size = field(default=(0, 0), repr=False)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [self.classes[label].name for label in self.labels]

    @cached_property
    def masks(self) -> Bool[np.ndarray, "detections height width"] | None:
        if self.mask_grids is None:
            return None
        return np.array(list(self._each_mask()), bool).reshape(len(self), *self.size)

    def rles(self) -> list[Rle] | None:
        """The masks, as COCO's run lengths."""
        return None if self.mask_grids is None else list(map(encoded, self._each_mask()))

    def _each_mask(self) -> Iterator[Bool[np.ndarray, "height width"]]:
        assert self.mask_grids is not None
        return map(partial(pasted, size=self.size), self.mask_grids, self.boxes, strict=True)

    def select(self, rows: np.ndarray) -> Prediction:
        boxes, scores, labels = self.boxes[rows], self.scores[rows], self.labels[rows]
        grids = None if self.mask_grids is None else self.mask_grids[rows]
        return replace(self, boxes=boxes, scores=scores, labels=labels, mask_grids=grids)

    def captioned(self, image: Image.Image) -> tuple[AnySample, list[str]]:
        """For drawing, with the best last so that it lies on top."""
        found = self.select(self.scores.argsort())
        captions = [f"{n} {score:.2f}" for n, score in zip(found.names, found.scores, strict=True)]
        grids = None if found.mask_grids is None else (255 * found.mask_grids).round().astype("u1")
        return as_sample(image, found.boxes, found.labels, grids), captions

    def draw(self) -> Image.Image:
        """The image, with its boxes and masks."""
        if self.source is None:
            raise UserError("This prediction has no image to draw on.")
        return draw(*self.captioned(read_image(self.source)))

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        if self.source is None or self.error:
            return None
        image = read_image(self.source)
        side = _SHOWN_SIDE if max(image.size) > _SHOWN_SIDE else None
        return draw(*self.captioned(image), side)._repr_png_()

    def to_json(self, file_name: str) -> list[dict[str, Any]]:
        return [
            {
                "file_name": file_name,
                "category": self.classes[label].name,
                "category_id": self.classes[label].id,
                "bbox": [round(value, 3) for value in box],
                "score": score,
                **({"segmentation": mask} if mask else {}),
            }
            for box, score, label, mask in zip(
                to_xywh(self.boxes).tolist(),
                self.scores.tolist(),
                self.labels,
                self.rles() or [{}] * len(self),
                strict=True,
            )
        ]


class Predictions(list[Prediction]):
    """A list, whose first images a notebook shows."""

    def _repr_png_(self) -> bytes | None:
        if len(self) == 1:
            return self[0]._repr_png_()
        sound = (found for found in self[:_SHOWN_IMAGES] if not found.error)
        shown = [
            each.captioned(read_image(each.source)) for each in sound if each.source is not None
        ]
        return contact_sheet(shown)._repr_png_() if shown else None
