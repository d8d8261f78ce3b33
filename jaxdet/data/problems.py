"""What is wrong with a dataset."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxdet import machine
from jaxdet.data.dataset import Dataset
from jaxdet.data.record import Record, Source
from jaxdet.errors import UserError
from jaxdet.terminal import progress_bar

_MOST_DECODED = 5000
_EXAMPLES = 5
_HEAD_BYTES = 4096


class Problem(NamedTuple):
    """`kind` is a stable name, and `what` says it in words that follow `count`."""

    kind: str
    what: str
    count: int  # type: ignore[assignment]
    examples: list[str]


def find_problems(dataset: Dataset, all_images: bool) -> tuple[list[Problem], int]:
    """The problems, and how many images were decoded: all, or in a large dataset a spread."""
    records = {_key(r.source): r for split in dataset.splits.values() for r in split.records}
    sizes = {key: _file_size(key) for key in records if isinstance(key, str)}
    present = [record for key, record in records.items() if sizes.get(key, 0) is not None]
    decoded = present[:: 1 if all_images else len(present) // (_MOST_DECODED + 1) + 1]
    missing = [key for key, size in sizes.items() if size is None]
    problems = [
        _problem("missing_images", "images are missing", missing),
        _problem("unreadable_images", "images cannot be used", _faults(decoded)),
        *_box_problems(dataset),
        *_shared_images(dataset, sizes),
        *(Problem("left_out", f"left out: {what}", n, []) for what, n in dataset.left_out.items()),
    ]
    return [problem for problem in problems if problem.count], len(decoded)


def _problem(kind: str, what: str, cases: Sequence[str]) -> Problem:
    return Problem(kind, what, len(cases), list(dict.fromkeys(cases))[:_EXAMPLES])


def _key(source: Source) -> Any:
    return str(source) if isinstance(source, Path) else source


def _file_size(file: str) -> int | None:
    try:
        return os.stat(file).st_size  # noqa: PTH116
    except OSError, ValueError:
        return None


def _faults(records: Sequence[Record]) -> list[str]:
    def fault(record: Record) -> str | None:
        try:
            record.verify()
            record.pixels(reduction=8 if min(record.size) >= 8 else 1)
        except UserError as error:
            return str(error) if isinstance(record.source, Path) else f"{record.file_name}: {error}"
        return None

    with ThreadPoolExecutor(machine.cores()) as pool, progress_bar() as bar:
        found = bar.track(pool.map(fault, records), len(records), description="Checking images")
        return list(filter(None, found))


def _box_problems(dataset: Dataset) -> Iterator[Problem]:
    for name, split in dataset.splits.items():
        image, _, _, kept, clipped = split.columns
        crowd = split.column("crowd")
        for kind, what, rows in (
            ("dropped_boxes", "have no area in their image, and are dropped", ~kept & ~crowd),
            ("clipped_boxes", "reach beyond their image, and are clipped", clipped),
        ):
            files = [split.records[index].file_name for index in image[np.flatnonzero(rows)]]
            yield _problem(kind, f"boxes in {name} {what}", files)


def _shared_images(dataset: Dataset, sizes: dict[str, int | None]) -> Iterator[Problem]:
    """Files are the same if their bytes are. Those of one length and beginning are read whole."""
    members = {
        name: {_key(record.source): record for record in split.records}
        for name, split in dataset.splits.items()
    }
    for pair in combinations(members, 2):
        if "trainval" in pair and {"train", "val"} & set(pair):
            continue
        sides = [list(members[name]) for name in pair]
        for mark in (lambda file: sizes[file], _head, _digest):
            marks = [{key: mark(key) if sizes.get(key) else key for key in side} for side in sides]
            common = set(marks[0].values()) & set(marks[1].values())
            sides = [[key for key, value in own.items() if value in common] for own in marks]
        files = [members[pair[1]][key].file_name for key in sides[1]]
        yield _problem("shared_images", f"images of {pair[1]} are also in {pair[0]}", files)


def _head(file: str) -> int | str:
    try:
        with Path(file).open("rb") as stream:
            return hash(stream.read(_HEAD_BYTES))
    except OSError:
        return file


def _digest(file: str) -> bytes | str:
    try:
        return hashlib.sha256(Path(file).read_bytes()).digest()
    except OSError:
        return file
