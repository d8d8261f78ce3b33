"""Padding images and their objects to arrays of fixed shape."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from jaxdet.data.sizing import Size
from jaxdet.data.transforms import Sample
from jaxdet.data.transforms.scene import Scene
from jaxdet.structures import Images, Targets

_SLOT_MULTIPLE = 8


def slots_for(objects: int) -> int:
    return math.ceil(max(objects, 1) / _SLOT_MULTIPLE) * _SLOT_MULTIPLE


def to_images(image: Image.Image, canvas: Size) -> Images:
    pixels = np.zeros((*canvas, 3), np.uint8)
    pixels[: image.height, : image.width] = np.asarray(image)
    arrays: Any = pixels, np.array([image.height, image.width], np.int32)
    return Images(*arrays)


def to_targets(rows: Sequence[Sample | Scene], slots: int) -> Targets:
    valid = np.arange(slots) < np.array([len(row.boxes) for row in rows])[:, None]
    boxes, labels = np.zeros((*valid.shape, 4), np.float32), np.zeros(valid.shape, np.int32)
    boxes[valid] = np.concatenate([row.boxes for row in rows])
    labels[valid] = np.concatenate([row.labels for row in rows])
    arrays: Any = boxes, labels, valid
    return Targets(*arrays)


def to_arrays(sample: Sample, canvas: Size, slots: int) -> tuple[Images, Targets]:
    targets = Targets(*(array[0] for array in to_targets([sample], slots)))
    return to_images(sample.image, canvas), targets


def stack(rows: Sequence[Any]) -> Any:
    """Stacks named tuples of arrays, field by field."""
    if isinstance(rows[0], tuple):
        fields = map(stack, zip(*rows, strict=True))
        return type(rows[0])(*fields) if hasattr(rows[0], "_fields") else tuple(fields)
    return np.stack(rows)
