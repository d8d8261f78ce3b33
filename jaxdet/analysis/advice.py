"""The findings in plain words, the costliest fault first."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxdet.analysis.findings import Findings
from jaxdet.evaluation.coco import SMALL_SIDE
from jaxdet.terminal import points

_WORTH_SAYING, _WIDE_GAP, _MOST_ERRORS = 0.005, 0.1, 4
_FEW_OBJECTS, _CUT_OFF_SCORE = 20, 0.2
_SHARPER = "Raise image_size, train for longer, and check that the annotated boxes are tight."


class Advice(NamedTuple):
    fault: str
    cost: str
    evidence: str
    remedy: str


def what_to_fix(findings: Findings) -> list[Advice]:
    """The types of error by what they cost, and then what cuts across them."""
    unit = f"AP{100 * findings.iou:g}"
    errors = [
        Advice(fault, f"costs {points(lost)} {unit}", *texts)
        for lost, fault, *texts in sorted(_errors(findings), reverse=True)[:_MOST_ERRORS]
        if lost >= _WORTH_SAYING
    ]
    return [*errors, *_small_objects(findings), *_loose_boxes(findings)]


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


def _errors(findings: Findings) -> Iterator[tuple[float, str, str, str]]:
    lost, matrix = {name: error.lost for name, error in findings.errors.items()}, findings.confusion
    yield (
        lost["missed"],
        "Objects are missed altogether",
        _most(findings, "Most misses at the threshold", matrix[:-1, -1]),
        "Add training images of such objects.",
    )
    yield (
        lost["background"],
        "Boxes appear where nothing is annotated",
        _most(findings, "Most false alarms at the threshold", matrix[-1, :-1]),
        "Look at the worst images first: if the objects are real, complete the annotations. "
        "If not, add training images of such backgrounds.",
    )
    yield (
        lost["wrong class"] + lost["wrong class and place"],
        "Classes are mixed up",
        _commonest_mix_ups(findings),
        "Check those classes' labels, add examples of them, or merge any that look the same.",
    )
    yield (
        lost["badly placed"],
        "Boxes are in the right area, but too far off to count",
        f"They overlap their object by less than {findings.iou:g}.",
        _SHARPER,
    )
    yield (
        lost["duplicate"],
        "Objects get several boxes",
        "Each box after an object's first is a false alarm.",
        "Try --set model.decode=Nms, or a lower model.decode.threshold.",
    )


def _small_objects(findings: Findings) -> Iterator[Advice]:
    is_small, is_missed = findings.split.column("areas") < SMALL_SIDE**2, findings.is_missed
    small, others = (is_missed[findings.is_required & own] for own in (is_small, ~is_small))
    if min(len(small), len(others)) >= _FEW_OBJECTS and small.mean() > others.mean() + _WIDE_GAP:
        yield Advice(
            "Small objects are the weak spot",
            f"{small.sum()} of the {is_missed.sum()} misses",
            f"At the threshold, {small.mean():.0%} of objects under {SMALL_SIDE} px are missed, "
            f"against {others.mean():.0%} of the others.",
            "Raise image_size, or use --tile on large images.",
        )


def _loose_boxes(findings: Findings) -> Iterator[Advice]:
    loose, tight = findings.scores["AP50"], findings.scores["AP75"]
    if loose is not None and tight is not None and loose - tight > _WIDE_GAP:
        yield Advice(
            "Hits fit loosely",
            f"AP50 is {points(loose)}, and AP75 {points(tight)}",
            "This matters if you need exact outlines, and not if you only count or locate.",
            _SHARPER,
        )


def _most(findings: Findings, what: str, counts: np.ndarray) -> str:
    labels = [label for label in np.argsort(-counts, kind="stable")[:3] if counts[label]]
    listed = ", ".join(f"{findings.classes[label].name} ({counts[label]})" for label in labels)
    return f"{what}: {listed}." if listed else "Only at low scores."


def _commonest_mix_ups(findings: Findings) -> str:
    mixed = findings.confusion[:-1, :-1] * ~np.eye(len(findings.classes), dtype=bool)
    names, pairs = [category.name for category in findings.classes], np.argwhere(mixed)
    commonest = sorted(pairs.tolist(), key=lambda pair: -mixed[tuple(pair)])[:3]
    listed = (
        f"{names[real]} taken for {names[said]} ({mixed[real, said]})" for real, said in commonest
    )
    return f"At the threshold: {', '.join(listed)}." if commonest else "Mostly at low scores."
