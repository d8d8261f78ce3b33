"""Choosing among several readings of one folder, which must agree on the images that they share."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxdet.data.dataset import Dataset
from jaxdet.data.record import Record, Source
from jaxdet.errors import UserError, some_of
from jaxdet.terminal import note

_TOLERANCE = 2.0  # pixels: one for the origin, and one for rounding


def choose(place: Path, readings: Mapping[str, Dataset]) -> Dataset:
    """Each reading's key is what a user would write to ask for it."""
    best, *others = readings
    if others:
        best, *others = sorted(readings, key=lambda key: _extent(readings[key]), reverse=True)
    for other in others:
        differing, unread = _compare(readings[best], readings[other])
        if differing:
            raise UserError(
                f"{place} is annotated more than once, and the boxes differ in {len(differing)} "
                f"images ({some_of(differing, 3)}). Choose with --data: {best} or {other}"
            )
        if unread:
            note(f"Reading {best}, and not the {unread} other annotated images of {other}.")
    return readings[best]


def _extent(dataset: Dataset) -> tuple[int, int]:
    return len(dataset.splits), sum(len(r.boxes) > 0 for r in _by_source(dataset).values())


def _compare(chosen: Dataset, other: Dataset) -> tuple[list[str], int]:
    """The images on which the two differ, and how many only the other has."""
    records, namesakes = _by_source(chosen), defaultdict(list)
    for record in records.values():
        namesakes[_stem(record)].append(record)  # each export may have its own copy of an image
    names = [[category.name.casefold() for category in each.classes] for each in (chosen, other)]
    numbers = {name: number for number, name in enumerate(set(names[0]) & set(names[1]))}
    ours, theirs = (np.array([numbers.get(name, -1) for name in own], int) for own in names)
    differing, unread = [], 0
    for source, record in _by_source(other).items():
        twins = [records[source]] if source in records else namesakes[_stem(record)]
        unread += not twins and len(record.boxes) > 0
        if twins and not any(_agree(twin, ours, record, theirs) for twin in twins):
            differing.append(record.file_name)
    return differing, unread


def _agree(a: Record, classes_a: np.ndarray, b: Record, classes_b: np.ndarray) -> bool:
    """Each box has its like in the other, but for specks. Unshared classes are all -1."""
    if not (all(a.size) and all(b.size)):
        return True
    (boxes_a, labels_a), (boxes_b, labels_b) = a.for_training, b.for_training
    alike = classes_a[labels_a, None] == classes_b[labels_b]
    for corner in range(4):
        alike &= abs(boxes_a[:, None, corner] - boxes_b[:, corner]) <= _TOLERANCE
    return all(
        (found | ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) <= 1)).all()
        for boxes, found in ((boxes_a, alike.any(axis=1)), (boxes_b, alike.any(axis=0)))
    )


def _by_source(dataset: Dataset) -> dict[Source, Record]:
    return {record.source: record for split in dataset.splits.values() for record in split.records}


def _stem(record: Record) -> str:
    return Path(str(record.source)).stem.lower()
