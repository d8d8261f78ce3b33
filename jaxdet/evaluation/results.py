"""Scoring a results file: COCO's format, or what `jaxdet predict` writes."""

import os
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from jaxdet.data import Category, DataLike, Split, open_dataset
from jaxdet.data.readers.files import as_id, numbers, read_json
from jaxdet.errors import UserError, some_of
from jaxdet.evaluation.classes import unknown_classes
from jaxdet.evaluation.coco import Scores, score_coco
from jaxdet.evaluation.prediction import Prediction
from jaxdet.terminal import note


def score(truth: DataLike, results: str | os.PathLike[str], split: str | None = None) -> Scores:
    """Scores a results file against any dataset that jaxdet reads. Images need not be present."""
    dataset = open_dataset(truth, needs_images=False)
    chosen = dataset.split(split)
    predictions = _read_results(Path(results), chosen, dataset.classes)
    return score_coco(chosen.records, dataset.classes, predictions)


def _read_results(path: Path, split: Split, classes: tuple[Category, ...]) -> list[Prediction]:
    images = _ImageIndex(split)
    named: dict[str, int] = {}  # results that name their classes may number them as they like
    rows: list[list[list[float]]] = [[] for _ in split.records]
    if not isinstance(entries := read_json(path), list):
        raise UserError(f"{path}: results must be a list. Export the file again in COCO's format.")
    for index, entry in enumerate(entries):
        try:
            if "category" in entry:
                label = len(classes) + named.setdefault(str(entry["category"]), len(named))
            elif (label := split.label_of_id.get(as_id(entry["category_id"]), -1)) < 0:
                known = some_of(split.label_of_id, 10)
                raise ValueError(
                    f"category {entry['category_id']} is not among the truth's: {known}"
                )
            x, y, width, height = numbers(entry["bbox"], "bbox", 4)
            (confidence,) = numbers([entry["score"]], "score", 1)
            rows[images.find(entry)].append([x, y, x + width, y + height, confidence, label])
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            fault = f"the field {error} is missing" if isinstance(error, KeyError) else error
            raise UserError(f"{path}: results[{index}]: {fault}. Correct or remove it.") from None
    others = tuple(Category(name, name) for name in named)
    if others and (strangers := unknown_classes(others, classes, str(path), "the truth")):
        note(f"The truth has no class {some_of(strangers)}. Those detections are not scored.")
    tables = (np.array(own).reshape(-1, 6) for own in rows)
    return [Prediction(t[:, :4], t[:, 4], t[:, 5].astype(int), classes + others) for t in tables]


class _ImageIndex:
    def __init__(self, split: Split) -> None:
        self._records = split.records
        self._by_id: dict[int | str, list[int]] = defaultdict(list)
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for index, record in enumerate(split.records):
            self._by_id[as_id(record.id)].append(index)
            self._by_name[PureWindowsPath(record.file_name).name].append(index)

    def find(self, entry: dict[str, Any]) -> int:
        if "image_id" in entry or "file_name" not in entry:
            wanted = entry["image_id"]
            found = self._by_id.get(as_id(wanted), [])
        else:
            wanted = PureWindowsPath(entry["file_name"])
            found = self._by_name.get(wanted.name, [])
            if len(found) > 1:
                tail = "/" + wanted.as_posix().lstrip("/")
                found = [
                    i for i in found if Path(str(self._records[i].source)).as_posix().endswith(tail)
                ]
        if len(found) != 1:
            fault = "is ambiguous" if found else "is not in the truth's split (see --split)"
            raise ValueError(f"the image '{wanted}' {fault}")
        return found[0]
