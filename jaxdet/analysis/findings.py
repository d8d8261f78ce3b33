"""Everything that follows from matching a split's detections to its truth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxdet.data import Category, Split
from jaxdet.data.boxes import from_xywh
from jaxdet.evaluation import Protocol, Results, Scores, coco
from jaxdet.evaluation.curves import Curve, Operating, class_curves
from jaxdet.evaluation.overlaps import nearest

# hotcoco's names for the error types of TIDE (Bolya et al., 2020), and ours.
ERRORS = {
    "Cls": "wrong class",
    "Loc": "badly placed",
    "Both": "wrong class and place",
    "Dupe": "duplicate",
    "Bkg": "background",
    "Miss": "missed",
}
_USUAL_IOU, _BACKGROUND_IOU = 0.5, 0.1


class Error(NamedTuple):
    """`lost` is the AP, at the IoU of a hit, that mending only these would win."""

    lost: float
    number: int


@dataclass(frozen=True)
class Findings:
    """Matching is COCO's, at `iou`. What it ignores, such as a crowd, is no hit and no fault."""

    split: Split
    classes: tuple[Category, ...]
    scores: Scores
    iou: float
    by_size: Float[np.ndarray, "classes all_small_medium_large"]
    errors: dict[str, Error]
    ap_at_iou: float
    detections: Results
    is_hit: Bool[np.ndarray, " detections"]
    is_required: Bool[np.ndarray, " objects"]
    found_at: Float[np.ndarray, " objects"]  # the score of its hit, or -inf

    @cached_property
    def objects(self) -> Int[np.ndarray, " classes"]:
        return np.bincount(self.split.columns.labels[self.is_required], minlength=len(self.classes))

    @cached_property
    def curves(self) -> list[Curve]:
        found = self.detections
        return class_curves(found.scores, self.is_hit, found.labels, self.objects)

    @cached_property
    def pooled(self) -> Curve:
        """Of all classes together."""
        return Curve.of(self.detections.scores, self.is_hit, int(self.objects.sum()))

    @cached_property
    def threshold(self) -> float:
        """The best for all classes together, at which faults are counted and drawn."""
        best = self.pooled.best()
        return best.threshold if best else float(self.detections.scores.max(initial=0))

    @property
    def is_missed(self) -> Bool[np.ndarray, " objects"]:
        return self.is_required & (self.found_at < self.threshold)

    @property
    def is_false_alarm(self) -> Bool[np.ndarray, " detections"]:
        return ~self.is_hit & (self.detections.scores >= self.threshold)

    @cached_property
    def overlaps(self) -> Float[np.ndarray, " detections"]:
        """Each detection's best IoU with an object of its class."""
        (image, xywh, _, labels, _), truth = self.detections, self.split.columns
        groups = (
            i * len(self.classes) + c for i, c in ((image, labels), (truth.image, truth.labels))
        )
        return nearest(from_xywh(xywh), next(groups), self.split.column("boxes"), next(groups))[1]

    @cached_property
    def confusion(self) -> Int[np.ndarray, "truth+1 detected+1"]:
        """At `threshold`, with the background last. A hit stays a hit.

        A false alarm counts against a missed object of another class, if it lies on one.
        """
        truth, background = self.split.columns, len(self.classes)
        alarms, missed = self.detections.select(self.is_false_alarm), np.flatnonzero(self.is_missed)
        alarms = alarms.select(np.argsort(-alarms.scores, kind="stable"))
        boxes = self.split.column("boxes")[missed]
        places, overlap = nearest(from_xywh(alarms.xywh), alarms.image, boxes, truth.image[missed])
        (close,) = np.nonzero(overlap >= self.iou)
        taken, first = np.unique(places[close], return_index=True)
        rows = np.full(len(alarms.labels), background)
        rows[close[first]] = truth.labels[missed[taken]]

        matrix = np.zeros((background + 1,) * 2, int)
        hits = truth.labels[self.is_required & ~self.is_missed]
        np.add.at(matrix, (hits, hits), 1)
        np.add.at(matrix, (rows, alarms.labels), 1)
        np.add.at(matrix[:, background], truth.labels[np.delete(missed, taken)], 1)
        return matrix

    def worst_images(self, count: int) -> list[int]:
        """Those with the most misses and false alarms."""
        faults = (
            self.split.columns.image[self.is_missed],
            self.detections.image[self.is_false_alarm],
        )
        counts = np.bincount(np.concatenate(faults), minlength=len(self.split.records))
        return [
            index for index in np.argsort(-counts, kind="stable")[:count].tolist() if counts[index]
        ]

    def to_json(self) -> dict[str, Any]:
        def fields(best: Operating | None) -> dict[str, float] | None:
            return best._asdict() if best else None

        names, rows = [category.name for category in self.classes], self.confusion.tolist()
        return self.scores.to_json() | {
            "errors": {name: error._asdict() for name, error in self.errors.items()},
            "best_f1": fields(self.pooled.best()),
            "best_f1_per_class": {
                n: fields(c.best()) for n, c in zip(names, self.curves, strict=True)
            },
            "confusion": {"classes": names, "matrix": rows},
        }


def examine(
    split: Split, classes: tuple[Category, ...], results: Results, rules: Protocol
) -> Findings:
    rules.check(split)
    iou = rules.iou or _USUAL_IOU
    evaluation = coco.evaluated(
        "coco", split, len(classes), results, rules.iou, rules.max_detections
    )
    figures, by_size = coco.summarised(evaluation)
    tide = evaluation.tide_errors(iou, min(_BACKGROUND_IOU, iou / 2))
    matching = evaluation.image_diagnostics(iou)

    counted = np.sort(np.fromiter(matching["dt_status"], int)) - 1
    hits, objects = (
        np.fromiter(ids, int) - 1 for ids in (matching["dt_match"], matching["dt_match"].values())
    )
    is_required = np.zeros(len(split.columns.labels), bool)
    is_required[np.fromiter(matching["gt_status"], int) - 1] = True
    found_at = np.full(len(is_required), -np.inf)
    found_at[objects] = results.scores[hits]
    return Findings(
        split,
        classes,
        rules.scores(figures, list(map(coco.defined, by_size[:, 0])), split, classes),
        iou,
        by_size,
        {name: Error(tide["delta_ap"][key], tide["counts"][key]) for key, name in ERRORS.items()},
        tide["ap_base"],
        results.select(counted),
        np.isin(counted, hits),
        is_required,
        found_at,
    )
