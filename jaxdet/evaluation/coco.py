"""The COCO box protocol, computed by hotcoco."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import hotcoco
import numpy as np

from jaxdet.data import Category, Record
from jaxdet.errors import UserError
from jaxdet.evaluation.classes import join_classes
from jaxdet.evaluation.prediction import Prediction, xywh

FIGURES = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
# Truth outside every size range is neither required nor held against a detection that finds it.
_IGNORED_AREA = 1e12


@dataclass(frozen=True)
class Scores:
    """Figures from 0 to 1. None means undefined: there was no truth of that size or class."""

    figures: dict[str, float | None]
    per_class: dict[str, float | None]
    images: int

    def __getitem__(self, figure: str) -> float | None:
        return self.figures[figure]

    def to_json(self) -> dict[str, Any]:
        return {
            "protocol": "coco",
            **self.figures,
            "per_class": self.per_class,
            "images": self.images,
        }


def score_coco(
    records: Sequence[Record], classes: Sequence[Category], predictions: Sequence[Prediction]
) -> Scores:
    """Scores one prediction for each record. Classes are joined by name."""
    if not records:
        raise UserError("The split has no images to score. Choose another with --split.")
    label_of = join_classes(predictions[0].classes, classes)
    # Equal scores are ranked by image id, as pycocotools ranks them.
    order = sorted(
        range(len(records)), key=lambda i: (isinstance(records[i].id, str), records[i].id)
    )
    truth = _truth([records[i] for i in order], len(classes))
    rows = np.vstack([_rows(image, predictions[i], label_of) for image, i in enumerate(order)])
    evaluation = hotcoco.COCOeval(truth, truth.load_res(rows), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summary_lines()
    assert evaluation.eval is not None
    # [IoU threshold, recall, class, size range, detection limit]
    per_class = evaluation.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
    return Scores(
        figures=dict(zip(FIGURES, map(_defined, evaluation.stats), strict=True)),
        per_class={c.name: _defined(ap) for c, ap in zip(classes, per_class, strict=True)},
        images=len(records),
    )


def _truth(records: Sequence[Record], classes: int) -> hotcoco.COCO:
    boxes = xywh(np.vstack([record.boxes for record in records]))
    labels, areas, crowd, difficult = (
        np.concatenate([getattr(record, column) for record in records])
        for column in ("labels", "areas", "crowd", "difficult")
    )
    return hotcoco.COCO.from_arrays(
        images=[{"id": i, "height": r.size[0], "width": r.size[1]} for i, r in enumerate(records)],
        categories=[{"id": label, "name": str(label)} for label in range(classes)],
        image_ids=np.repeat(np.arange(len(records)), [len(record.boxes) for record in records]),
        category_ids=labels,
        boxes=boxes,
        area=np.where(difficult | (boxes[:, 2:] < 0).any(axis=1), _IGNORED_AREA, areas),
        iscrowd=crowd,
    )


def _rows(image: int, prediction: Prediction, label_of: np.ndarray) -> np.ndarray:
    labels = label_of[prediction.labels]
    columns = [np.full(len(labels), image), xywh(prediction.boxes), prediction.scores, labels]
    return np.column_stack(columns).astype(np.float64)[labels >= 0]


def _defined(value: float) -> float | None:
    return float(value) if value >= 0 else None
