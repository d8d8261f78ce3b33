"""The rules by which detections become AP."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxdet.config import require
from jaxdet.data import Category, DataLike, Split, open_dataset
from jaxdet.errors import choices
from jaxdet.evaluation import coco, voc
from jaxdet.evaluation.results import Results
from jaxdet.evaluation.results_file import read_results
from jaxdet.evaluation.scores import TITLES, Scores

_USUAL_IOU = {"voc07": 0.5, "voc12": 0.5, "openimages": 0.5}
_USUAL_LIMIT = {"coco": 100, "lvis": 300, "openimages": 100}
_MOST_DETECTIONS = 10**9


@dataclass(frozen=True)
class Protocol:
    """An `iou` or a `max_detections` that is not given is the protocol's own."""

    name: str = "coco"
    iou: float | None = None
    max_detections: int | None = None

    def __post_init__(self) -> None:
        name, iou, limit = self.name.lower(), self.iou, self.max_detections
        require(name in TITLES, f"There is no protocol '{self.name}'. {choices(name, TITLES)}")
        require(iou is None or 0 < iou <= 1, f"The IoU must be above 0 and at most 1, not {iou}.")
        require(
            limit is None or 0 < limit <= _MOST_DETECTIONS,
            f"The detection limit must be from 1 to {_MOST_DETECTIONS:,}, not {limit}.",
        )
        vars(self).update(
            name=name,
            iou=iou or _USUAL_IOU.get(name),
            max_detections=limit or _USUAL_LIMIT.get(name),
        )

    def check(self, split: Split) -> None:
        """Says at once if the split cannot be scored."""
        require(bool(split.records), "The split has no images. Choose another with --split.")
        require(
            self.name != "lvis" or split.federation is not None,
            "The LVIS protocol needs LVIS's JSON, with neg_category_ids and "
            "not_exhaustive_category_ids for each image and a frequency for each class. "
            "Give that file, or choose another --protocol.",
        )

    def score(self, split: Split, classes: Sequence[Category], results: Results) -> Scores:
        self.check(split)
        arguments = self.name, split, len(classes), results, self.iou, self.max_detections
        outcome = voc.measure(*arguments) if self.name in voc.NAMES else coco.measure(*arguments)
        return self.scores(*outcome, split, classes)

    def scores(
        self,
        figures: dict[str, float | None],
        per_class: Sequence[float | None],
        split: Split,
        classes: Sequence[Category],
    ) -> Scores:
        named = {category.name: ap for category, ap in zip(classes, per_class, strict=True)}
        return Scores(figures, named, len(split.records), self.name, self.iou, self.max_detections)


def score(
    truth: DataLike,
    results: str | os.PathLike[str],
    split: str | None = None,
    *,
    protocol: str = "coco",
    iou: float | None = None,
    max_detections: int | None = None,
) -> Scores:
    """Scores a results file against any dataset that jaxdet reads. Images need not be present."""
    rules = Protocol(protocol, iou, max_detections)
    dataset = open_dataset(truth, needs_images=False)
    chosen = dataset.split(split)
    rules.check(chosen)
    found = read_results(Path(results).expanduser(), chosen, dataset.classes)
    return rules.score(chosen, dataset.classes, found)
