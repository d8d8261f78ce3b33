"""Each detection's nearest object."""

import numpy as np
from jaxtyping import Float, Int

from jaxdet.data.boxes import Boxes, iou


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
