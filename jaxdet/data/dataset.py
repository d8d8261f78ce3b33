"""A dataset: its classes, and its splits of annotated images."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from jaxdet.config import Opaque
from jaxdet.data.record import Objects, Record, as_proposals, clip
from jaxdet.errors import UserError, choices
from jaxdet.terminal import note, printable

_HELD_OUT_SHARE = 0.15
_FINGERPRINTED_IMAGES = 16
_SPLIT_ALIASES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


class Category(NamedTuple):
    """A class, with the name and the id that the user's files give it."""

    name: str
    id: int | str


class Columns(NamedTuple):
    """All of a split's objects, with their boxes clipped."""

    image: Int[np.ndarray, " objects"]
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]
    kept: Bool[np.ndarray, " objects"]
    clipped: Bool[np.ndarray, " objects"]


class Federation(NamedTuple):
    """LVIS's labels: by image id, the classes known to be absent, and those not all annotated."""

    absent: Mapping[int | str, list[int]]
    incomplete: Mapping[int | str, list[int]]
    frequencies: Mapping[int, str]


@dataclass(frozen=True)
class Split:
    """`label_of_id` reads this split's own category ids, which may differ from another's."""

    records: Sequence[Record]
    label_of_id: Mapping[int | str, int]
    is_drawn: bool = False  # the images follow from the annotations
    includes_last_pixel: bool = False  # the files count pixels as VOC does, and the boxes show it
    federation: Federation | None = None

    def column(self, name: str) -> np.ndarray:
        """One of the records' arrays, joined."""
        empty = getattr(Objects.of([]), name)
        return np.concatenate([empty, *map(attrgetter(name), self.records)])

    @cached_property
    def columns(self) -> Columns:
        image = np.repeat(np.arange(len(self.records)), [len(r.boxes) for r in self.records])
        sizes = np.array([record.size for record in self.records]).reshape(-1, 2)
        boxes, kept, clipped = clip(self.column("boxes"), sizes[image], self.column("crowd"))
        return Columns(image, boxes, self.column("labels"), kept, clipped)

    def counts(self) -> dict[str, int]:
        """Images, the boxes that training keeps, and what became of the others."""
        kept, crowd = int(self.columns.kept.sum()), int(self.column("crowd").sum())
        return {
            "images": len(self.records),
            "boxes": kept,
            "crowd": crowd,
            "dropped": len(self.columns.kept) - kept - crowd,
            "clipped": int(self.columns.clipped.sum()),
        }

    def verify(self) -> None:
        """Finds missing, foreign and wrongly sized images before any time goes into them."""
        for record in self.records:
            record.verify()

    def spread(self, count: int) -> Split:
        """At most `count` images, from all over the split."""
        places = np.linspace(0, len(self.records), min(count, len(self.records)), endpoint=False)
        return replace(self, records=[self.records[int(place)] for place in places])

    def without(self, other: Split) -> Split:
        taken = {record.source for record in other.records}
        return replace(self, records=[r for r in self.records if r.source not in taken])

    def summary(self) -> str:
        counts = self.counts()
        faults = {"crowd": "crowd regions", "dropped": "empty boxes dropped", "clipped": "clipped"}
        others = [f"{counts[key]} {words}" for key, words in faults.items() if counts[key]]
        return ", ".join([f"{counts['images']} images", f"{counts['boxes']} boxes", *others])

    @cached_property
    def fingerprint(self) -> str:
        """Identifies all that scoring reads of the annotations, and a spread of the image files."""
        digest = hashlib.sha256()
        for record in self.records:
            columns = record.boxes, record.labels, record.areas, record.crowd, record.difficult
            digest.update(repr(record.size).encode() + b"".join(c.tobytes() for c in columns))
            digest.update(b"" if record.proposals is None else record.proposals.tobytes())
        for record in self.records[:: len(self.records) // _FINGERPRINTED_IMAGES + 1]:
            digest.update(b"" if self.is_drawn else _content(record))
        return digest.hexdigest()[:16]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Opaque):
    """`left_out` counts what the files hold and the splits do not.

    `labelled_by` names the model that made the annotations, if people did not.
    """

    source: str
    classes: tuple[Category, ...]
    splits: Mapping[str, Split]
    left_out: Mapping[str, int] = field(default_factory=dict)
    labelled_by: str | None = None

    def __repr__(self) -> str:
        return self.source

    def split(self, name: str | None = None) -> Split:
        """The named split, or the one to score on: `val`, else `test`, else the only one."""
        if name is None:
            name = next((n for n in ("val", "test") if n in self.splits), ", ".join(self.splits))
        for candidate in (name, split_name(name)):
            if candidate in self.splits:
                return self.splits[candidate]
        raise UserError(f"{self.source}: name one split with --split. {choices(name, self.splits)}")

    def note_origin(self) -> None:
        if self.labelled_by:
            note(
                f"{self.source} is model-labelled by {printable(self.labelled_by)}. "
                "AP on such labels measures agreement with that model."
            )

    def with_proposals(self, propose: Callable[[Record], ArrayLike]) -> Dataset:
        """For Fast R-CNN. `propose` gives an image's xyxy boxes in its own pixels, best first."""

        def supplied(split: Split) -> Split:
            records = [replace(r, proposals=as_proposals(propose(r))) for r in split.records]
            return replace(split, records=records)

        return replace(self, splits={name: supplied(own) for name, own in self.splits.items()})

    def for_training(self) -> Dataset:
        """Makes sure of `train` and `val`. A missing `val` is held out, never taken from `test`.

        Training leaves out the images of `val`, unless it has no others, as in overfitting.
        """
        if {"train", "val"} <= self.splits.keys():
            train, val = self.splits["train"], self.splits["val"]
            rest = train.without(val)
            is_changed = 0 < len(rest.records) < len(train.records)
            return replace(self, splits={**self.splits, "train": rest}) if is_changed else self
        pools = [name for name in self.splits if not name.startswith("test")]
        if not pools and Path(self.source).is_file():  # the user chose this very file to train on
            pools = list(self.splits)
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
            count = max(1, round(_HELD_OUT_SHARE * len(whole.records)))
            held_out = replace(whole, records=sorted(whole.records, key=_lot)[:count])
        splits = {"train": whole.without(held_out), "val": held_out}
        return replace(self, splits={**self.splits, **splits})

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the annotations, wherever the folder lies."""
        digest = hashlib.sha256(repr([category.name for category in self.classes]).encode())
        for name in sorted(self.splits.keys() - {"test"} or self.splits):
            for record in self.splits[name].records:
                digest.update(os.fsencode(f"{name}/{record.file_name}"))
                digest.update(
                    record.boxes.tobytes() + record.labels.tobytes() + record.crowd.tobytes()
                )
        return digest.hexdigest()[:16]


def _content(record: Record) -> bytes:
    stored = record.stored()
    if isinstance(stored, Path):
        return stored.read_bytes()
    return stored if isinstance(stored, bytes) else record.image().tobytes()


def _lot(record: Record) -> bytes:
    """A random order that is the same in every run, whatever its seed."""
    return hashlib.sha256(os.fsencode(record.file_name)).digest()


def split_name(name: str) -> str:
    return _SPLIT_ALIASES.get(name.lower(), name.lower())


def split_spellings(name: str) -> list[str]:
    """The name itself, then any others for the same split."""
    aliases = [alias for alias, split in _SPLIT_ALIASES.items() if split == split_name(name)]
    return [name, split_name(name), *aliases] if aliases else [name]
