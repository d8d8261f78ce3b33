"""Box arithmetic on the host. Boxes are xyxy unless a name says otherwise, and they broadcast."""

import numpy as np
from jaxtyping import Float

Boxes = Float[np.ndarray, "*n 4"]
PerBox = Float[np.ndarray, " *n"]


def from_xywh(boxes: Boxes) -> Boxes:
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)


def from_cxcywh(boxes: Boxes) -> Boxes:
    half = boxes[..., 2:] / 2
    return np.concatenate([boxes[..., :2] - half, boxes[..., :2] + half], axis=-1)


def to_xywh(boxes: Boxes) -> Boxes:
    return np.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], axis=-1)


def areas(boxes: Boxes) -> PerBox:
    return _areas(boxes[..., 2:] - boxes[..., :2])


def shared_areas(a: Boxes, b: Boxes) -> PerBox:
    return _areas(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]))


def iou(a: Boxes, b: Boxes) -> PerBox:
    shared = shared_areas(a, b)
    return shared / (areas(a) + areas(b) - shared).clip(min=np.finfo(np.float32).tiny)


def _areas(sides: Float[np.ndarray, "*n 2"]) -> PerBox:
    sides = np.maximum(sides, 0)
    return sides[..., 0] * sides[..., 1]
