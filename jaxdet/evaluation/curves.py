"""Precision against recall, as the threshold falls."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Operating(NamedTuple):
    """What keeping the scores from `threshold` up gives."""

    threshold: float
    precision: float
    recall: float
    f1: float


class Curve(NamedTuple):
    """Detections from the best down, with the number of hits so far."""

    scores: Float[np.ndarray, " detections"]
    hits: Int[np.ndarray, " detections"]
    objects: int

    @classmethod
    def of(cls, scores: np.ndarray, is_hit: Bool[np.ndarray, " detections"], objects: int) -> Curve:
        order = np.argsort(-scores, kind="stable")
        return cls(scores[order], is_hit[order].cumsum(), objects)

    @property
    def recall(self) -> Float[np.ndarray, " detections"]:
        return self.hits / max(self.objects, 1)

    @property
    def precision(self) -> Float[np.ndarray, " detections"]:
        return self.hits / np.arange(1, len(self.hits) + 1)

    @property
    def f1(self) -> Float[np.ndarray, " detections"]:
        return 2 * self.hits / (np.arange(1, len(self.hits) + 1) + self.objects)

    @property
    def envelope(self) -> Float[np.ndarray, " detections"]:
        """The best precision at this recall or a higher one."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    def all_point_ap(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.envelope)

    def eleven_point_ap(self) -> float:
        reached = np.searchsorted(10 * self.hits, np.arange(11) * self.objects)
        return float(np.append(self.envelope, 0)[reached].mean())

    def best(self) -> Operating | None:
        """The highest F1 that a threshold can give. It cannot part equal scores."""
        if not self.hits.any():
            return None
        index = (self.f1 * (np.diff(self.scores, append=-np.inf) < 0)).argmax()
        columns = self.scores, self.precision, self.recall, self.f1
        return Operating(*(float(column[index]) for column in columns))


def class_curves(
    scores: np.ndarray, is_hit: np.ndarray, labels: np.ndarray, objects: Int[np.ndarray, " classes"]
) -> list[Curve]:
    ends = np.bincount(labels, minlength=len(objects)).cumsum()
    members = np.split(np.argsort(labels, kind="stable"), ends[:-1])
    return [
        Curve.of(scores[own], is_hit[own], count)
        for own, count in zip(members, objects.tolist(), strict=True)
    ]
