"""All of a split's detections, as columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxdet.data import Category
from jaxdet.data.boxes import to_xywh
from jaxdet.evaluation.classes import join_classes
from jaxdet.evaluation.prediction import Prediction


class Results(NamedTuple):
    """`image` indexes the split's records, and `labels` the dataset's classes."""

    image: Int[np.ndarray, " detections"]
    xywh: Float[np.ndarray, "detections 4"]
    scores: Float[np.ndarray, " detections"]
    labels: Int[np.ndarray, " detections"]
    masks: Shaped[np.ndarray, " detections"] | None = None  # of COCO's segmentations

    @classmethod
    def of(cls, predictions: Sequence[Prediction], classes: Sequence[Category]) -> Results:
        """From one prediction a record. Classes are joined by name, and others left out."""
        label_of = join_classes(predictions[0].classes, classes)
        has_masks = predictions[0].mask_grids is not None
        masks = (mask for each in predictions for mask in each.rles() or ())
        found = cls(
            np.repeat(np.arange(len(predictions)), [len(each) for each in predictions]),
            to_xywh(np.vstack([each.boxes for each in predictions])).astype(float),
            np.concatenate([each.scores for each in predictions]).astype(float),
            label_of[np.concatenate([each.labels for each in predictions])],
            np.fromiter(masks, object) if has_masks else None,
        )
        return found.select(found.labels >= 0)

    def select(self, rows: np.ndarray) -> Results:
        return Results(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]

    def best(self, count: int, classes: int) -> Results:
        """At most `count` for each image and class, in the same order."""
        groups = self.image * classes + self.labels
        order = np.lexsort((-self.scores, groups))
        ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        return self.select(np.sort(order[ranks < count]))
