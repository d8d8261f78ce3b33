"""One image's detections, in the user's terms."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

from jaxdet.data import Category, Sample
from jaxdet.data.drawing import contact_sheet, draw
from jaxdet.data.images import ImageLike, read_image
from jaxdet.errors import UserError

_SHOWN_SIDE, _SHOWN_IMAGES = 1024, 12


@dataclass(frozen=True, eq=False)
class Prediction:
    """Boxes are xyxy in the original, upright image's pixels. Labels index `classes`.

    An image that could not be read has an `error`, and no boxes.
    """

    boxes: Float[np.ndarray, "detections 4"]
    scores: Float[np.ndarray, " detections"]
    labels: Int[np.ndarray, " detections"]
    classes: tuple[Category, ...] = field(repr=False)
    source: ImageLike | None = field(default=None, repr=False)
    error: str | None = None

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [self.classes[label].name for label in self.labels]

    def select(self, rows: np.ndarray) -> "Prediction":
        return replace(
            self, boxes=self.boxes[rows], scores=self.scores[rows], labels=self.labels[rows]
        )

    def captioned(self, image: Image.Image) -> tuple[Sample, list[str]]:
        """For drawing, with the best last so that it lies on top."""
        found = self.select(self.scores.argsort())
        captions = [f"{n} {score:.2f}" for n, score in zip(found.names, found.scores, strict=True)]
        return Sample(image, found.boxes, found.labels), captions

    def draw(self) -> Image.Image:
        """The image, with its boxes."""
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
            }
            for box, score, label in zip(
                xywh(self.boxes).tolist(), self.scores.tolist(), self.labels, strict=True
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


def xywh(boxes: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, "n 4"]:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
