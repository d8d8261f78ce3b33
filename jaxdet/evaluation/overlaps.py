"""IoU on the host."""

import numpy as np
from jaxtyping import Float, Int

Boxes = Float[np.ndarray, "*n 4"]


def iou(a: Boxes, b: Boxes) -> Float[np.ndarray, "*n"]:
    """Of xyxy boxes, which broadcast."""
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides[..., 0].clip(min=0) * sides[..., 1].clip(min=0)
    return shared / (_area(a) + _area(b) - shared).clip(min=np.finfo(np.float32).tiny)


def nearest(
    boxes: Boxes, groups: Int[np.ndarray, " n"], truth: Boxes, truth_groups: Int[np.ndarray, " m"]
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """The truth of its own group that each box overlaps most, or -1, and that IoU.

    Round k compares each box with its group's k-th object, so no table of all pairs is held.
    """
    order = np.argsort(truth_groups, kind="stable")
    places, ends = np.searchsorted(truth_groups[order], [groups, groups + 1])
    found, best = np.full(len(boxes), -1), np.zeros(len(boxes))
    waiting = np.flatnonzero(places < ends)
    while len(waiting):
        rivals = order[places[waiting]]
        overlap = iou(boxes[waiting], truth[rivals])
        better = overlap > best[waiting]
        found[waiting[better]], best[waiting[better]] = rivals[better], overlap[better]
        places[waiting] += 1
        waiting = waiting[places[waiting] < ends[waiting]]
    return found, best


def _area(boxes: Boxes) -> Float[np.ndarray, "*n"]:
    return (boxes[..., 2] - boxes[..., 0]).clip(min=0) * (boxes[..., 3] - boxes[..., 1]).clip(min=0)
