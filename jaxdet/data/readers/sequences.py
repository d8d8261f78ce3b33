"""Datasets that are Python sequences, held in memory or read lazily."""

import os
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxdet.config import Opaque, require
from jaxdet.data.dataset import Category, Dataset, Split, split_name
from jaxdet.data.images import ImageLike, upright_size
from jaxdet.data.readers.files import as_id
from jaxdet.data.record import Annotation, Listed, Objects, make_records
from jaxdet.errors import UserError
from jaxdet.terminal import progress_bar

_ITEM = "An item is (image, boxes, labels), (image, boxes), or a mapping with those names."


class Sequences(Opaque):
    """One sequence for each split. Boxes are xyxy in pixels. Labels are names, or index `classes`.

    Each item is read once when the data is first used, and again whenever its pixels are needed.
    """

    def __init__(
        self, train: Any = None, *, classes: Sequence[str] | None = None, **others: Any
    ) -> None:
        given = {name: own for name, own in {"train": train, **others}.items() if own is not None}
        for name, own in given.items():
            is_sequence = hasattr(own, "__len__") and hasattr(own, "__getitem__")
            remedy = f"The split '{name}' needs a length and indexing, as a list has. {_ITEM}"
            require(is_sequence and not isinstance(own, str | Mapping), remedy)
        require(bool(given), "Give at least one split, as in Sequences(train=items).")
        self._splits = {split_name(name): own for name, own in given.items()}
        self._names = None if classes is None else list(map(str, classes))
        self._lock = threading.Lock()  # a user's sequence need not be safe for threads

    def __repr__(self) -> str:
        return "Python sequences"

    @cached_property
    def dataset(self) -> Dataset:
        found = {name: self._survey(name) for name in self._splits}
        used = {label for rows in found.values() for _, _, labels in rows for label in labels}
        classes = self._classes(used)
        label_of = {key: label for label, category in enumerate(classes) for key in category}
        label_of_id = {category.id: label for label, category in enumerate(classes)}
        splits = {}
        for name, rows in found.items():
            objects = []
            for index, (_, boxes, labels) in enumerate(rows):
                if unknown := [label for label in labels if label not in label_of]:
                    raise UserError(
                        f"{name}[{index}]: the label {unknown[0]!r} is not in `classes`."
                    )
                own = map(label_of.__getitem__, labels)
                objects.append(list(map(Annotation, boxes.tolist(), own, strict=True)))
            records = make_records([row[0] for row in rows], Objects.of(objects))
            splits[name] = Split(records, label_of_id)
        return Dataset(repr(self), classes, splits)

    def _classes(self, used: set[int | str]) -> tuple[Category, ...]:
        if self._names is not None:
            require(len(set(self._names)) == len(self._names), "`classes` repeats a name.")
            return tuple(Category(name, id) for id, name in enumerate(self._names))
        require(len(set(map(type, used))) < 2, "Labels are both names and numbers. Give `classes`.")
        ordered: list[Any] = sorted(used)
        return tuple(
            Category(str(x), i if isinstance(x, str) else x) for i, x in enumerate(ordered)
        )

    def _survey(self, split: str) -> list[tuple[Listed, np.ndarray, list[int | str]]]:
        rows = []
        with progress_bar() as bar:
            for index in bar.track(range(len(self._splits[split])), description=f"Reading {split}"):
                image, boxes, labels = self._item(split, index)
                try:
                    size = upright_size(image)
                except UserError as error:
                    raise UserError(f"{split}[{index}]: {error}") from None
                listed = Listed(
                    index, f"{split}_{index}", partial(self._image, split, index, boxes), size
                )
                if isinstance(image, str | os.PathLike):
                    listed = listed._replace(
                        file_name=Path(image).name, source=Path(image).absolute()
                    )
                rows.append((listed, boxes, labels))
        return rows

    def _image(self, split: str, index: int, boxes: np.ndarray) -> ImageLike:
        with self._lock:
            image, now, _ = self._item(split, index)
            if isinstance(image, Image.Image):
                image.load()
        remedy = "Return the same item each time, and list random changes in `augment`."
        require(np.array_equal(now, boxes), f"{split}[{index}]: its boxes have changed. {remedy}")
        return image

    def _item(self, split: str, index: int) -> tuple[ImageLike, np.ndarray, list[int | str]]:
        item = self._splits[split][index]
        try:
            return _unpacked(item)
        except (KeyError, TypeError, ValueError) as error:
            fault = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UserError(f"{split}[{index}]: {fault}. {_ITEM}") from None


def _unpacked(item: Any) -> tuple[ImageLike, np.ndarray, list[int | str]]:
    if not isinstance(item, Mapping):
        image, *rest = item
        if len(rest) not in (1, 2):
            raise ValueError(f"it has {len(item)} parts")
        target = (
            rest[0]
            if isinstance(rest[0], Mapping)
            else dict(zip(("boxes", "labels"), rest, strict=False))
        )
        item = {**target, "image": image}
    image, boxes = item["image"], np.asarray(item["boxes"]).astype(float)
    if boxes.size and (boxes.shape[1:] != (4,) or not np.isfinite(boxes).all()):
        raise ValueError(f"boxes must be finite, of shape [objects, 4], not {list(boxes.shape)}")
    if boxes.size and 0 < boxes.max() <= 1 and (boxes % 1).any():
        raise ValueError("boxes must be in pixels, not in fractions of the image")
    labels = np.asarray(item.get("labels", ["object"] * len(boxes)), object)
    if labels.shape != (len(boxes),):
        raise ValueError(f"it has {len(boxes)} boxes, and labels of shape {list(labels.shape)}")
    if not isinstance(image, str | os.PathLike | bytes | Image.Image):
        image = np.asarray(image)
        if image.ndim == 3 and len(image) in (1, 3) and image.shape[2] > 4:  # as PyTorch has them
            image = image.transpose(1, 2, 0)
    keys = [str(label) if isinstance(label, str) else as_id(label) for label in labels]
    return image, boxes.reshape(-1, 4), keys
