"""Ways of writing a box, each turned into xyxy, with 0 at the image's top left edge."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from jaxdet.data.boxes import Boxes, from_cxcywh, from_xywh
from jaxdet.errors import UserError

VOC_ORIGIN = np.array([1, 1, 0, 0])  # VOC counts pixels from 1, and includes the last
_TELLING_SHARE = 0.1
_OVERHANG = 1.02


class AmbiguousLayoutError(UserError):
    """Four numbers fit both xyxy and xywh, or neither."""


def extent(points: Sequence[float]) -> tuple[float, ...]:
    """Of x, y, x, y, ..."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def around_rotated(box: Sequence[float], degrees: float) -> Sequence[float]:
    """The upright box around one that is turned about its centre."""
    left, top, right, bottom = box
    cosine, sine = (abs(f(math.radians(degrees))) for f in (math.cos, math.sin))
    width, height = right - left, bottom - top
    sides = width * cosine + height * sine, width * sine + height * cosine
    return from_cxcywh(np.array([(left + right) / 2, (top + bottom) / 2, *sides])).tolist()


def share_misfitting(boxes: Float[np.ndarray, "n 4"], sizes: Int[np.ndarray, "n 2"]) -> float:
    """The share of boxes that are reversed, or end beyond an image of known size."""
    limits = np.where(sizes > 0, sizes * _OVERHANG + 1, np.inf)[:, ::-1]
    misfits = (boxes[:, 2:] < boxes[:, :2]) | (boxes[:, 2:] > limits)
    return misfits.any(axis=1).sum() / max(len(boxes), 1)


def from_either(
    values: Float[np.ndarray, "n 4"], sizes: Int[np.ndarray, "n 2"], layout: str | None, file: Path
) -> Boxes:
    """Four unnamed numbers are corners or a corner and sizes, whichever clearly fits the images."""
    readings = {"xyxy": values, "xywh": from_xywh(values)}
    if layout or (readings["xywh"] == values).all():
        return readings[layout or "xyxy"]
    misfits = {name: share_misfitting(boxes, sizes) for name, boxes in readings.items()}
    best, other = sorted(misfits, key=misfits.__getitem__)
    if misfits[other] < max(_TELLING_SHARE, 2 * misfits[best]):
        raise AmbiguousLayoutError(
            f"{file}: a box's four numbers could be two corners, or a corner with a width and a "
            "height. Put xyxy: or xywh: before the dataset's path."
        )
    return readings[best]
