"""Padding images and their objects to arrays of fixed shape."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxdet.data.sizing import Size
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


def to_proposals(boxes: Float[np.ndarray, "proposals 4"] | None, slots: int) -> Any:
    return None if boxes is None else _padded(boxes[:slots], slots, np.float32)


def to_targets(scene: Scene, slots: int) -> Targets:
    masks = scene.mask_grids()
    return Targets(
        _padded(scene.boxes, slots, np.float32),
        _padded(scene.labels, slots, np.int32),
        _padded(np.ones(len(scene.boxes)), slots, bool),
        None if masks is None else _padded(masks, slots, np.uint8),
    )


def stack(rows: Sequence[Any]) -> Any:
    """Stacks named tuples of arrays, field by field."""
    if isinstance(rows[0], tuple):
        fields = map(stack, zip(*rows, strict=True))
        return type(rows[0])(*fields) if hasattr(rows[0], "_fields") else tuple(fields)
    return None if rows[0] is None else np.stack(rows)


def _padded(values: np.ndarray, slots: int, kind: type) -> Any:
    padded: np.ndarray = np.zeros((slots, *values.shape[1:]), kind)
    padded[: len(values)] = values
    return padded
