"""One image's detections, in the user's terms."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

from jaxdet.data import Category, Sample


@dataclass(frozen=True, eq=False)
class Prediction:
    """Boxes are xyxy in the original, upright image's pixels. Labels index `classes`."""

    boxes: Float[np.ndarray, "detections 4"]
    scores: Float[np.ndarray, " detections"]
    labels: Int[np.ndarray, " detections"]
    classes: tuple[Category, ...] = field(repr=False)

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


def xywh(boxes: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, "n 4"]:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
