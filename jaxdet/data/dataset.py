"""A dataset's annotations, whatever format they came from."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from jaxdet.data.images import read_image, upright_size
from jaxdet.errors import UserError, choices

MAX_OBJECTS = 10_000
_HELD_OUT_SHARE = 0.15
_SPLIT_ALIASES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


class Category(NamedTuple):
    """A class, with the name and the id that the user's files give it."""

    name: str
    id: int | str


@dataclass(frozen=True, eq=False)
class Record:
    """One image and its objects as annotated: xyxy in the upright image's pixels, unclipped."""

    id: int | str
    file_name: str
    source: Path | Callable[[], Image.Image]
    size: tuple[int, int]
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]
    areas: Float[np.ndarray, " objects"]
    crowd: Bool[np.ndarray, " objects"]
    difficult: Bool[np.ndarray, " objects"]

    def image(self) -> Image.Image:
        return read_image(self.source) if isinstance(self.source, Path) else self.source()

    def verify(self) -> None:
        """Checks, from the file's header, that the image is the one that was annotated."""
        if isinstance(self.source, Path) and (found := upright_size(self.source)) != self.size:
            raise UserError(
                f"{self.source}: the image is {found[1]}x{found[0]} when upright (after any EXIF "
                f"rotation), but it was annotated as {self.size[1]}x{self.size[0]}. "
                "Use the image that was annotated, or correct the annotation's size and boxes."
            )

    @cached_property
    def for_training(self) -> tuple[Float[np.ndarray, "kept 4"], Int[np.ndarray, " kept"]]:
        """Boxes clipped to the image, and their labels, without crowds and empty boxes."""
        boxes = self.boxes.clip(0, self.size[::-1] * 2).astype(np.float32)
        kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1) & ~self.crowd
        return boxes[kept], self.labels[kept]


@dataclass(frozen=True)
class Split:
    """`label_of_id` reads this split's own category ids, which may differ from another's."""

    records: Sequence[Record]
    label_of_id: Mapping[int | str, int]

    def counts(self) -> dict[str, int]:
        """Images, the boxes that training keeps, and what became of the others."""
        counts = Counter(images=len(self.records), boxes=0, crowd=0, dropped=0, clipped=0)
        for record in self.records:
            kept, crowd = len(record.for_training[0]), int(record.crowd.sum())
            inside = record.boxes.clip(0, record.size[::-1] * 2)
            cut = (abs(inside - record.boxes) > 0.01).any(1) & (inside[:, 2:] > inside[:, :2]).all(
                1
            )
            counts.update(boxes=kept, crowd=crowd, dropped=len(record.boxes) - kept - crowd)
            counts.update(clipped=int((cut & ~record.crowd).sum()))
        return dict(counts)

    def summary(self) -> str:
        counts = self.counts()
        faults = {"crowd": "crowd regions", "dropped": "empty boxes dropped", "clipped": "clipped"}
        others = [f"{counts[key]} {words}" for key, words in faults.items() if counts[key]]
        return ", ".join([f"{counts['images']} images", f"{counts['boxes']} boxes", *others])


@dataclass(frozen=True)
class Dataset:
    source: str
    classes: tuple[Category, ...]
    splits: Mapping[str, Split]

    def split(self, name: str | None = None) -> Split:
        """The named split, or the one to score on: `val`, else `test`, else the only one."""
        if name is None:
            name = next((n for n in ("val", "test") if n in self.splits), ", ".join(self.splits))
        for candidate in (name, split_name(name)):
            if candidate in self.splits:
                return self.splits[candidate]
        raise UserError(f"{self.source}: name one split with --split. {choices(name, self.splits)}")

    def for_training(self) -> "Dataset":
        """Makes sure of `train` and `val`. A missing `val` is held out, never taken from `test`."""
        if {"train", "val"} <= self.splits.keys():
            return self
        pools = [name for name in self.splits if not name.startswith("test")]
        pool = next((name for name in ("train", "trainval") if name in pools), ", ".join(pools))
        if pool not in self.splits or len(self.splits[pool].records) < 2:
            raise UserError(
                f"{self.source}: training needs a split named 'train' with at least 2 images. "
                f"The splits are: {', '.join(self.splits)}."
            )
        whole = self.splits[pool]
        if "val" in self.splits and pool != "val":
            held_out = self.splits["val"]
        else:
            shuffled = sorted(
                whole.records, key=lambda r: hashlib.sha256(r.file_name.encode()).digest()
            )
            held_out = replace(
                whole, records=shuffled[: max(1, round(_HELD_OUT_SHARE * len(shuffled)))]
            )
        taken = {record.source for record in held_out.records}
        rest = replace(whole, records=[r for r in whole.records if r.source not in taken])
        return replace(self, splits={**self.splits, "train": rest, "val": held_out})

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the annotations, wherever the folder lies."""
        digest = hashlib.sha256(repr([category.name for category in self.classes]).encode())
        for name in sorted(self.splits.keys() - {"test"}):
            for record in self.splits[name].records:
                digest.update(f"{name}/{record.file_name}".encode(errors="surrogateescape"))
                digest.update(
                    record.boxes.tobytes() + record.labels.tobytes() + record.crowd.tobytes()
                )
        return digest.hexdigest()[:16]


def split_name(name: str) -> str:
    return _SPLIT_ALIASES.get(name.lower(), name.lower())


def split_spellings(name: str) -> list[str]:
    """The name itself, then any others for the same split."""
    aliases = [alias for alias, split in _SPLIT_ALIASES.items() if split == split_name(name)]
    return [name, split_name(name), *aliases] if aliases else [name]


class Annotation(NamedTuple):
    """One object, as a reader finds it."""

    box: Sequence[float]
    label: int
    area: float | None = None
    crowd: bool = False
    difficult: bool = False


def make_record(
    id: int | str,
    file_name: str,
    source: Path | Callable[[], Image.Image],
    size: tuple[int, int],
    objects: Sequence[Annotation],
) -> Record:
    if len(objects) > MAX_OBJECTS:
        raise UserError(
            f"{file_name} has {len(objects)} objects, and the limit is {MAX_OBJECTS} an image. "
            "Cut it into tiles."
        )
    box_areas = ((o.box[2] - o.box[0]) * (o.box[3] - o.box[1]) for o in objects)
    areas = [area if o.area is None else o.area for o, area in zip(objects, box_areas, strict=True)]
    return Record(
        id,
        file_name,
        source,
        size,
        boxes=np.array([o.box for o in objects], np.float64).reshape(-1, 4),
        labels=np.array([o.label for o in objects], np.int32),
        areas=np.array(areas, np.float64),
        crowd=np.array([o.crowd for o in objects], bool),
        difficult=np.array([o.difficult for o in objects], bool),
    )
