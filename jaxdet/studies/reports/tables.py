"""What the report's tables say."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxdet.studies import labels
from jaxdet.studies.comparing import statistics
from jaxdet.studies.comparing.comparison import Comparison
from jaxdet.studies.comparing.curves import PERCENTAGES, reach
from jaxdet.studies.comparing.groups import Group
from jaxdet.studies.reports.cells import Cell, Table, as_factor, with_margin

_DETAILS = ("AP50", "APs", "APm", "APl")
_MAX_ERROR_LENGTH = 300


def summary(comparison: Comparison) -> Table:
    def row(group: Group) -> list[Cell]:
        done, tried = len(group.finished), len(group.runs)
        return [
            group.label,
            done if done == tried else f"{done} of {tried}",
            _mean(group.final("AP")),
            _mean([max(own) for own in group.values("AP")]),
            *_against(group, comparison.baseline or group),
        ]

    caption = (
        "Means over finished seeds, with 95% confidence intervals. A gain in final AP over the "
        "baseline is within noise if its interval holds zero."
    )
    header = ("group", "seeds", "final AP", "best AP", "gain", "verdict")
    return Table("summary", "Accuracy", caption, header, list(map(row, comparison.ranked)))


def details(comparison: Comparison) -> Table:
    def row(group: Group) -> list[Cell]:
        return [
            group.label,
            *(_mean(group.final(metric)) for metric in _DETAILS),
            _mean([float(np.mean(own)) for own in group.values("instability")]),
            _mean([run.curves["AP"].seconds[-1] for run in group.finished]),
        ]

    caption = (
        "APs are final. Instability is the percentage of validation objects whose query changed "
        "between two evaluations, averaged over the run. Seconds are those spent in training steps."
    )
    header = ("group", *_DETAILS, "instability", "seconds")
    return Table("details", "Details", caption, header, list(map(row, comparison.ranked)))


def convergence(comparison: Comparison) -> Table:
    rows = [
        [group.label, target, *_time_to(target, group, comparison.baseline or group)]
        for target in comparison.targets
        for group in comparison.ranked
    ]
    caption = (
        "Training until an AP is first reached, interpolated between evaluations, and the speed-up "
        "over the baseline. A bound means that a seed was there by its first evaluation, or that "
        "the baseline never got there."
    )
    header = ("group", "AP", "steps", "seconds", "speed-up in steps", "speed-up in time")
    return Table("convergence", "Convergence", caption, header, rows)


def settings(comparison: Comparison) -> Table:
    groups = comparison.groups
    found = labels.differences(dict(enumerate(group.settings for group in groups)))
    rows = [
        [group.label, labels.join(f"{path}={own[i]}" for path, own in found.items() if i in own)]
        for i, group in enumerate(groups)
    ]
    caption = "Everything that differs between the groups, but for the insides of unlike parts."
    return Table("settings", "Settings", caption, ("group", "settings"), rows if found else [])


def runs(comparison: Comparison) -> Table:
    label_of = {run: g.label for g in comparison.groups for run in (*g.runs, *g.repeats)}
    rows: list[list[Cell]] = [
        [
            str(run.path),
            label_of.get(run, run.trial.label),
            run.settings.get("seed"),
            str(run.status),
            run.step,
            float(run.curves["AP"].values[-1]) if "AP" in run.curves else None,
            run.trial.error[:_MAX_ERROR_LENGTH],
        ]
        for run in comparison.runs
    ]
    header = ("run", "group", "seed", "status", "step", "last AP", "error")
    return Table("runs", "Runs", "Only finished runs count in the means.", header, rows)


def curves(comparison: Comparison) -> Table:
    def rows() -> Iterator[list[Cell]]:
        for group in comparison.ranked:
            for metric in (*PERCENTAGES, "loss"):
                if mean := group.curve(metric):
                    *axes, values = mean.curve
                    columns = (*axes, values, values - mean.margin, values + mean.margin)
                    for point in np.transpose(columns).tolist():
                        yield [group.label, metric, mean.seeds, *point]

    header = ("group", "metric", "seeds", "step", "epoch", "seconds", "mean", "low", "high")
    return Table("curves", "Curves", "", header, list(rows()))


def _mean(values: Sequence[float], form: str = ".1f") -> Cell:
    return with_margin(statistics.mean(values), form) if values else None


def _against(group: Group, baseline: Group) -> tuple[Cell, str]:
    if group is baseline:
        return None, "baseline"
    gain = statistics.difference(group.final("AP"), baseline.final("AP"))
    verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else "within noise"
    return with_margin(gain, "+.1f"), "too few seeds" if np.isnan(gain.low) else verdict


def _time_to(target: float, group: Group, baseline: Group) -> list[Cell]:
    own, theirs = ([reach(r.curves["AP"], target) for r in g.finished] for g in (group, baseline))
    if missed := sum(time.bound == "later" for time in own):
        # A mean of the seeds that got there would flatter the group.
        text = "not reached" if missed == len(own) else f"not reached by {missed} of {len(own)}"
        return [text, text, None, None]
    sooner = any(time.bound for time in own)
    at_least = sooner or any(time.bound == "later" for time in theirs)
    at_most = any(time.bound == "sooner" for time in theirs)
    rated = group is not baseline and not (at_least and at_most)
    times: list[Cell] = []
    speed_ups: list[Cell] = []
    for axis, form in (("steps", ".0f"), ("seconds", ".1f")):
        taken, needed = ([getattr(time, axis) for time in each] for each in (own, theirs))
        times.append(f"≤ {np.mean(taken):{form}}" if sooner else _mean(taken, form))
        fair = axis == "steps" or len(group.hardware | baseline.hardware) == 1
        known = rated and fair and min(taken + needed) > 0
        speed_ups.append(_speed_up(taken, needed, at_least, at_most) if known else None)
    return times + speed_ups


def _speed_up(taken: list[float], needed: list[float], at_least: bool, at_most: bool) -> Cell:
    factor = statistics.ratio(needed, taken)
    if not (at_least or at_most):
        return as_factor(factor)
    tells_which_is_faster = at_least == (factor.value > 1)
    return f"{'≥' if at_least else '≤'} {factor.value:.2f}x" if tells_which_is_faster else None
