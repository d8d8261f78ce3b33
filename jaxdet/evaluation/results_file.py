"""Reading a results file: COCO's format, or what `jaxdet predict` writes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import msgspec
import numpy as np
from jaxtyping import Int

from jaxdet.data import Category, Split
from jaxdet.data.masks import Rle, encoded, to_rle
from jaxdet.data.readers.coco_file import Id, misshapen
from jaxdet.data.readers.files import as_id, blaming, numbers, read_bytes, read_json
from jaxdet.errors import UserError, some_of
from jaxdet.evaluation.classes import join_classes, unknown_classes
from jaxdet.evaluation.results import Results
from jaxdet.terminal import note


class _Entry(msgspec.Struct, gc=False):
    bbox: tuple[float, float, float, float]
    score: float
    image_id: Id | None = None
    file_name: str | None = None
    category_id: Id | None = None
    category: Id | None = None
    segmentation: dict[str, Any] | list[list[float]] | None = None


class _Other(NamedTuple):
    """The value of an entry's second choice of field."""

    value: Any


def read_results(path: Path, split: Split, classes: Sequence[Category]) -> Results:
    entries = _entries(path)
    boxes = np.fromiter(chain.from_iterable(map(attrgetter("bbox"), entries)), float).reshape(-1, 4)
    scores = np.fromiter(map(attrgetter("score"), entries), float)
    for index in np.flatnonzero(~np.isfinite(boxes).all(axis=1) | ~np.isfinite(scores))[:1]:
        with blaming(path, f": results[{index}]"):
            numbers(entries[index].bbox, "bbox", 4)
            numbers([entries[index].score], "score", 1)
    image = _looked_up(path, _keys(entries, "image_id", "file_name"), _ImageIndex(split).find)
    found = Results(image, boxes, scores, _labels(path, entries, split, classes))
    if entries and all(entry.segmentation for entry in entries):
        found = found._replace(masks=np.fromiter(_masks(path, entries, split, image), object))
    return found if found.labels.min(initial=0) >= 0 else found.select(found.labels >= 0)


def _masks(
    path: Path, entries: list[_Entry], split: Split, image: Int[np.ndarray, " n"]
) -> Iterator[Rle]:
    for index, (entry, own) in enumerate(zip(entries, image, strict=True)):
        size = split.records[own].size
        with blaming(path, f": results[{index}]"):
            yield to_rle(entry.segmentation, size) or encoded(np.zeros(size, bool))


def _entries(path: Path) -> list[_Entry]:
    try:
        return msgspec.json.decode(read_bytes(path), type=list[_Entry], strict=False)
    except msgspec.DecodeError, RecursionError, UnicodeDecodeError:
        content = read_json(path)  # which takes NaN and byte-order marks, and names a faulty line
    if not isinstance(content, list):
        raise UserError(f"{path}: results must be a list. Export the file again in COCO's format.")
    try:
        return msgspec.convert(content, list[_Entry], strict=False)
    except msgspec.ValidationError as error:
        raise misshapen(path, "results", error) from None


def _keys(entries: list[_Entry], field: str, otherwise: str) -> list[Any]:
    firsts = list(map(attrgetter(field), entries))
    if None not in firsts:
        return firsts
    seconds = list(map(attrgetter(otherwise), entries))
    marked = {value: _Other(value) for value in set(seconds)}
    return [marked[b] if a is None else a for a, b in zip(firsts, seconds, strict=True)]


def _looked_up(path: Path, keys: list[Any], find: Callable[[Any], int]) -> Int[np.ndarray, " n"]:
    table = dict.fromkeys(keys, 0)
    for key in table:
        try:
            table[key] = find(key)
        except ValueError, OverflowError:
            with blaming(path, f": results[{keys.index(key)}]"):
                raise
    return np.fromiter(map(table.__getitem__, keys), int)


def _labels(
    path: Path, entries: list[_Entry], split: Split, classes: Sequence[Category]
) -> Int[np.ndarray, " n"]:
    """Results that name their classes may number them as they like."""
    keys = _keys(entries, "category", "category_id")
    names = [Category(str(k).strip(), k) for k in dict.fromkeys(keys) if not isinstance(k, _Other)]
    if names and (strangers := unknown_classes(names, classes, str(path), "the truth")):
        note(f"The truth has no class {some_of(strangers)}. Those detections are not scored.")
    by_name = dict(zip((c.id for c in names), join_classes(names, classes).tolist(), strict=True))

    def find(key: Any) -> int:
        if not isinstance(key, _Other):
            return by_name[key]
        if key.value is None:
            raise ValueError("the field 'category_id' is missing")
        if as_id(key.value) not in split.label_of_id:
            known = some_of(split.label_of_id, 10)
            raise ValueError(f"category {key.value} is not among the truth's: {known}")
        return split.label_of_id[as_id(key.value)]

    return _looked_up(path, keys, find)


class _ImageIndex:
    def __init__(self, split: Split) -> None:
        self._records = split.records
        self._by_id: dict[int | str, list[int]] = defaultdict(list)
        self._by_number: dict[int | str, list[int]] = defaultdict(list)
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for index, record in enumerate(split.records):
            self._by_id[as_id(record.id)].append(index)
            if str(record.id).isdecimal():  # other tools call 000012.jpg the image 12
                self._by_number[int(record.id)].append(index)
            self._by_name[record.file_name.replace("\\", "/").rpartition("/")[2]].append(index)

    def find(self, key: Any) -> int:
        if not isinstance(key, _Other):
            wanted = as_id(key)
            found = self._by_id.get(wanted) or self._by_number.get(wanted, [])
        elif (wanted := key.value) is None:
            raise ValueError("the field 'image_id' is missing")
        else:
            found = self._named(PureWindowsPath(key.value))
        if len(found) != 1:
            fault = "is ambiguous" if found else "is not in the truth's split (see --split)"
            raise ValueError(f"the image '{wanted}' {fault}")
        return found[0]

    def _named(self, path: PureWindowsPath) -> list[int]:
        found, tail = self._by_name.get(path.name, []), "/" + path.as_posix().lstrip("/")
        if len(found) < 2:
            return found
        return [i for i in found if Path(str(self._records[i].source)).as_posix().endswith(tail)]
