"""Settings that follow from the data and from the compute at hand."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxdet import machine, parallel
from jaxdet.data.record import Record

# From the experiment so far, whose `compute` is set, and its training images, to overrides.
Rule = Callable[[Any, Sequence[Record]], Mapping[str, Any]]

_USUAL_MINUTES = 5.0
_MOST_USEFUL_CORES = 8  # XLA spreads one small step over no more
_CORES_IN_AN_ACCELERATOR = 60


def compute_in(minutes: float | None) -> float:
    """What this machine does in that time, in minutes of two CPU cores."""
    if parallel.Devices.all().platform != "cpu":
        return (minutes or _USUAL_MINUTES) * _CORES_IN_AN_ACCELERATOR / 2
    return minutes * min(machine.cores(), _MOST_USEFUL_CORES) / 2 if minutes else _USUAL_MINUTES


def overlaps(path: str, other: str) -> bool:
    """Whether either setting is the other, or a part of it."""
    return all(a == b for a, b in zip(path.split("."), other.split("."), strict=False))
