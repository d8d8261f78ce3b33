"""A sheet of samples, as they are or as training would see them."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxdet.config import require
from jaxdet.data.dataset import Category
from jaxdet.data.drawing import contact_sheet, is_drawing, save_drawing
from jaxdet.data.loader import Loader
from jaxdet.data.record import Record
from jaxdet.data.transforms.pipeline import AnySample, as_sample
from jaxdet.errors import UserError
from jaxdet.terminal import note

SHEET_IMAGES = 16


def plain_samples(records: Sequence[Record]) -> list[AnySample]:
    """A spread of those that can be read."""
    samples = []
    for record in records[:: max(1, len(records) // SHEET_IMAGES)][:SHEET_IMAGES]:
        try:
            record.verify()
            samples.append(as_sample(record.image(), *record.for_training, _sound_masks(record)))
        except UserError:
            continue  # the dataset's problems are listed apart
    return samples


def _sound_masks(record: Record) -> np.ndarray | None:
    try:
        return record.mask_grids()
    except UserError as error:
        note(str(error))
        return None


def first_batch(loader: Loader) -> list[AnySample]:
    """With its padding."""
    with closing(loader.batches()) as batches:
        images, targets, _ = next(batches)
    rows = zip(*map(np.asarray, (images.pixels, *targets[:3])), strict=True)
    masks: Any = targets.masks
    return [
        as_sample(
            Image.fromarray(pixels),
            boxes[valid],
            labels[valid],
            None if masks is None else masks[row, valid],
        )
        for row, (pixels, boxes, labels, valid) in enumerate(rows)
    ]


def save_sheet(samples: Sequence[AnySample], classes: Sequence[Category], path: Path) -> None:
    require(bool(samples), "There is no readable image to draw.")
    require(
        not path.exists() or is_drawing(path), f"Drawing would overwrite {path}. Choose another."
    )
    sheet = contact_sheet([(s, [classes[label].name for label in s.labels]) for s in samples])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        save_drawing(sheet, path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Choose another place to write to.") from None
