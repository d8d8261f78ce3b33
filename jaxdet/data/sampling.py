"""How often each image comes up in training."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxdet.data.record import Record

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over the fractions


def repeat_factors(records: Sequence[Record], threshold: float) -> Float[np.ndarray, " images"]:
    """LVIS's rule: sqrt(threshold / share of images) of an image's rarest class, at least 1."""
    classes = [np.unique(record.for_training.labels) for record in records]
    shares = np.bincount(np.concatenate(classes)) / len(records)
    rarest = np.array([shares[own].min(initial=math.inf) for own in classes])
    return np.sqrt(threshold / rarest).clip(1)


class Repeats:
    """A round in which each image comes up as often as its factor says, rounded up or down."""

    def __init__(self, records: Sequence[Record], threshold: float | None) -> None:
        factors = repeat_factors(records, threshold) if threshold else np.ones(len(records))
        self._ends = factors.cumsum()
        self._length = math.ceil(self._ends[-1])

    def __len__(self) -> int:
        return self._length

    def image_at(self, round_: int, place: int) -> int:
        """The places are evenly spaced along the factors, from a start that moves each round."""
        if self._length == len(self._ends):
            return place
        point = (place + round_ * _GOLDEN_RATIO % 1) * self._ends[-1] / self._length
        return int(self._ends[:-1].searchsorted(point, side="right"))
