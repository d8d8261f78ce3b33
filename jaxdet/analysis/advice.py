"""The findings in plain words, the costliest fault first."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxdet.analysis.findings import Findings
from jaxdet.evaluation.coco import SMALL_SIDE
from jaxdet.terminal import points

_WORTH_SAYING, _MOST_ITEMS = 0.005, 5
_FEW_OBJECTS, _CUT_OFF_SCORE = 20, 0.2


class Advice(NamedTuple):
    """`lost` is in the figure that `unit` names."""

    fault: str
    lost: float
    unit: str
    evidence: str
    remedy: str


def what_to_fix(findings: Findings) -> list[Advice]:
    worthwhile = (each for each in _candidates(findings) if each.lost >= _WORTH_SAYING)
    return sorted(worthwhile, key=lambda each: -each.lost)[:_MOST_ITEMS]


def shown(threshold: float) -> str:
    """Rounded down, so that it keeps the detection which it was taken from."""
    return f"{math.floor(1000 * threshold) / 1000:.3f}"


def which_threshold(findings: Findings) -> str:
    if not (best := findings.pooled.best()):
        return "No detection is a hit. Check that the results belong to this split and its classes."
    return (
        f"Use a threshold of {shown(best.threshold)}. It finds {best.recall:.0%} of the objects, "
        f"and {best.precision:.0%} of what it reports is right. Lower it to miss less, or raise it "
        "for fewer false alarms."
    )


def caveats(findings: Findings) -> Iterator[str]:
    scores = findings.detections.scores
    if len(scores) and scores.min() >= _CUT_OFF_SCORE:
        yield (
            f"No score is below {shown(scores.min())}. If the results were cut at a threshold, "
            "AP is too low and misses are overstated: predict again with --threshold 0."
        )
    present = findings.objects[findings.objects > 0]
    if rare := int((present < _FEW_OBJECTS).sum()):
        yield (
            f"{rare} of {len(present)} classes have fewer than {_FEW_OBJECTS} objects here, so "
            "their own figures and thresholds are rough."
        )


def _candidates(findings: Findings) -> Iterator[Advice]:
    lost = {name: error.lost for name, error in findings.errors.items()}
    unit, matrix = f"AP{100 * findings.iou:g}", findings.confusion
    sharper = "Raise image_size, train for longer, and check that the annotated boxes are tight."
    yield Advice(
        "Objects are missed altogether",
        lost["missed"],
        unit,
        _most(findings, "Most often missed", matrix[:-1, -1]) + _small_objects(findings),
        "Add training images of such objects. If they are small, raise image_size or use --tile.",
    )
    yield Advice(
        "Boxes appear where nothing is annotated",
        lost["background"],
        unit,
        _most(findings, "Most false alarms", matrix[-1, :-1]),
        "Look at the worst images first: if the objects are real, complete the annotations. "
        "If not, add training images of such backgrounds.",
    )
    yield Advice(
        "Classes are mixed up",
        lost["wrong class"] + lost["wrong class and place"],
        unit,
        _commonest_mix_ups(findings),
        "Check those classes' labels, add examples of them, or merge any that look the same.",
    )
    yield Advice(
        "Boxes are in the right area, but too far off to count",
        lost["badly placed"],
        unit,
        f"They overlap their object by less than {findings.iou:g}." + _small_objects(findings),
        sharper,
    )
    yield Advice(
        "Objects get several boxes",
        lost["duplicate"],
        unit,
        "Each box after an object's first is a false alarm.",
        "Try --set model.decode=Nms, or a lower model.decode.threshold.",
    )
    if findings.scores.iou is None:
        figures = findings.scores
        yield Advice(
            "Hits fit loosely",
            findings.ap_at_iou - (figures["AP75"] or 0),
            f"from {unit} to AP75",
            f"{unit} is {points(findings.ap_at_iou)}, and {points(figures['AP75'])} if a hit must "
            "overlap by 0.75. This matters only if you need exact outlines.",
            sharper,
        )


def _most(findings: Findings, what: str, counts: np.ndarray) -> str:
    labels = [label for label in np.argsort(-counts, kind="stable")[:3] if counts[label]]
    listed = ", ".join(f"{findings.classes[label].name} ({counts[label]})" for label in labels)
    return f"{what}: {listed}." if listed else ""


def _small_objects(findings: Findings) -> str:
    is_small, is_missed = findings.split.column("areas") < SMALL_SIDE**2, findings.is_missed
    small, others = (is_missed[findings.is_required & own] for own in (is_small, ~is_small))
    if not (len(small) and len(others)) or small.mean() < 1.5 * others.mean() or not small.any():
        return ""
    return (
        f" At the best threshold, {small.mean():.0%} of the objects under {SMALL_SIDE} px are not "
        f"found, against {others.mean():.0%} of the others."
    )


def _commonest_mix_ups(findings: Findings) -> str:
    mixed = findings.confusion[:-1, :-1] * ~np.eye(len(findings.classes), dtype=bool)
    names, pairs = [category.name for category in findings.classes], np.argwhere(mixed)
    commonest = sorted(pairs.tolist(), key=lambda pair: -mixed[tuple(pair)])[:3]
    listed = (
        f"{names[real]} taken for {names[said]} ({mixed[real, said]})" for real, said in commonest
    )
    return f"Most often: {', '.join(listed)}." if commonest else "Mostly at low scores."
