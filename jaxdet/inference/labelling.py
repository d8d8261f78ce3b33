"""A model's detections as annotations."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data import Category, Dataset, Split
from jaxdet.data.boxes import iou
from jaxdet.data.images import read_image
from jaxdet.data.record import Annotation, Listed, Objects, make_records
from jaxdet.errors import UserError
from jaxdet.evaluation import Prediction
from jaxdet.terminal import note, printable

_SAME_OBJECT = 0.7  # IoU


def as_dataset(
    predictions: Iterable[Prediction], classes: tuple[Category, ...], labelled_by: str
) -> Dataset:
    """One `train` split. An image that cannot be read is reported and left out."""
    images: list[Listed] = []
    objects, unreadable = [], 0
    for found in predictions:
        if found.error:
            note(printable(found.error))
            unreadable += 1
            continue
        number, source = len(images) + 1, found.source
        assert source is not None
        if isinstance(source, Path):
            images.append(Listed(number, source.name, source, found.size))
        else:
            images.append(Listed(number, f"{number}.png", partial(read_image, source), found.size))
        objects.append(_annotations(found))
    if not images:
        raise UserError("No image could be read, so there is nothing to label.")
    label_of_id = {category.id: label for label, category in enumerate(classes)}
    splits = {"train": Split(make_records(images, Objects.of(objects)), label_of_id)}
    left_out = {"unreadable images": unreadable} if unreadable else {}
    return Dataset("model labels", classes, splits, left_out, labelled_by)


def _annotations(found: Prediction) -> list[Annotation]:
    """A detector may give one object several boxes or classes. Its best stands for it."""
    is_double = iou(found.boxes[:, None], found.boxes) > _SAME_OBJECT
    kept: list[int] = []
    for index in np.flatnonzero(is_double.diagonal()).tolist():  # those with an area
        if not is_double[index, kept].any():
            kept.append(index)
    best = found.select(np.array(kept, int))
    masks: Any = best.rles() or [None] * len(best)
    columns = best.boxes.round(2).tolist(), best.labels.tolist(), masks
    return [
        Annotation(box, label, segmentation=mask) for box, label, mask in zip(*columns, strict=True)
    ]
