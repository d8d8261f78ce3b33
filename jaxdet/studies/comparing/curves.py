"""A run's metrics against steps, epochs and training time, and their means over seeds."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxdet.studies.comparing.statistics import mean_and_margin

PERCENTAGES = ("AP", "AP50", "APs", "APm", "APl", "instability")
_MAX_LOSS_POINTS = 100

Points = Float[np.ndarray, " points"]
Lines = Sequence[dict[str, Any]]


class Curve(NamedTuple):
    steps: Points
    epochs: Points
    seconds: Points
    values: Points


class MeanCurve(NamedTuple):
    curve: Curve
    margin: Points
    seeds: int


class Reached(NamedTuple):
    """When a value was reached: `sooner` than the first evaluation, or `later` than the last."""

    steps: float
    seconds: float
    bound: Literal["sooner", "later"] | None


def read_curves(lines: Lines) -> dict[str, Curve]:
    """Those that have any point. All but the loss are in percent."""
    training = [line for line in lines if "AP" not in line]
    validations = [line for line in lines if "AP" in line]
    clock, curves = _training_time(training or validations), {}
    for name in (*PERCENTAGES, "loss"):
        own, scale = (training, 1) if name == "loss" else (validations, 100)
        rows = [(x["step"], x["epoch"], x[name]) for x in own if x.get(name) is not None]
        if rows:
            steps, epochs, values = np.array(rows, float).T
            curves[name] = Curve(steps, epochs, np.interp(steps, *clock), scale * values)
    if "loss" in curves:
        curves["loss"] = _thinned(curves["loss"])
    return curves


def mean_curve(curves: Sequence[Curve]) -> MeanCurve:
    """Lines the seeds up by the share of its steps that each had taken, as timed runs differ."""
    shares = [curve.steps / curve.steps[-1] for curve in curves]
    common = min(shares, key=len)
    common = common[common >= max(own[0] for own in shares)]
    aligned = np.array(
        [
            [np.interp(common, own, column) for column in curve]
            for own, curve in zip(shares, curves, strict=True)
        ]
    )
    centre, margin = mean_and_margin(aligned)
    return MeanCurve(Curve(*centre), margin[-1], len(curves))


def reach(curve: Curve, target: float) -> Reached:
    """The first crossing, on the straight line between the two evaluations around it."""
    (above,) = np.nonzero(curve.values >= target)
    if not len(above):
        return Reached(curve.steps[-1], curve.seconds[-1], "later")
    around = slice(max(above[0] - 1, 0), above[0] + 1)
    steps, seconds = (
        float(np.interp(target, curve.values[around], axis[around]))
        for axis in (curve.steps, curve.seconds)
    )
    return Reached(steps, seconds, None if above[0] else "sooner")


def _training_time(lines: Lines) -> tuple[Points, Points]:
    """Steps, and the time in steps up to each. A step that was not timed counts as a usual one."""
    steps = np.array([0, *(line["step"] for line in lines)], float)
    each = np.array([line.get("step_seconds", math.nan) for line in lines], float)
    timed = each[np.isfinite(each)]
    if not len(timed):  # the run has only wall time, in which pauses are outliers
        timed = np.diff([0, *(line["seconds"] for line in lines)]) / np.diff(steps).clip(min=1)
    usual = np.median(timed) if len(timed) else 0
    return steps, np.cumsum([0, *np.nan_to_num(each, nan=usual) * np.diff(steps)])


def _thinned(curve: Curve) -> Curve:
    """Each point is the mean since the one before, as a training line's is."""
    count = len(curve.steps)
    ends = np.unique(np.linspace(0, count - 1, _MAX_LOSS_POINTS).round().astype(int))
    weights = np.diff(curve.steps, prepend=0)
    sums, spans = (
        np.diff(np.cumsum(x)[ends], prepend=0) for x in (weights * curve.values, weights)
    )
    return Curve(*(column[ends] for column in curve))._replace(values=sums / spans.clip(min=1))
