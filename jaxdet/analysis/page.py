"""The findings as one HTML page that needs no other file."""

from collections.abc import Iterable, Iterator
from importlib.resources import files

import numpy as np

from jaxdet import markup
from jaxdet.analysis import advice, charts
from jaxdet.analysis.findings import Findings
from jaxdet.analysis.pictures import faults_drawn
from jaxdet.analysis.queries import QueryStudy
from jaxdet.evaluation.coco import defined
from jaxdet.markup import Html, table, tag
from jaxdet.terminal import points

_WORST_IMAGES, _MATRIX_CLASSES = 12, 25
_FIGURES = {
    "AP": "AP",
    "AP50": "AP50",
    "AP75": "AP75",
    "APs": "AP, under 32 px",
    "APm": "AP, 32 to 96 px",
    "APl": "AP, over 96 px",
}
_MEANINGS = {
    "wrong class": "On an object, with another class's name",
    "badly placed": "The right class, overlapping its object too little",
    "wrong class and place": "Near an object of another class",
    "duplicate": "On an object that a better box has found",
    "background": "On no annotated object",
    "missed": "An object with no box near it, at any score",
}
_KEY = {"hit": "hit", "miss": "miss", "alarm": "false alarm", "ignored": "crowd or difficult"}


def render(findings: Findings, subject: str, queries: QueryStudy | None) -> str:
    sections = _summary, _errors, _curves, _classes, _confusion, _worst_images
    pieces = [piece for section in sections for piece in section(findings)]
    pieces += _queries(queries, findings.threshold) if queries and queries.seen else ()
    return markup.page(subject, pieces, (files(__package__) / "page.css").read_text())


def _summary(findings: Findings) -> Iterator[Html]:
    scores = findings.scores
    figures = (tag("div", tag("b", points(scores[key])), name) for key, name in _FIGURES.items())
    yield tag("div", *figures, class_="figures")
    yield tag(
        "p",
        f"{scores.method}, {findings.objects.sum()} objects. AP runs from 0 to 100, and rewards "
        "ranking right boxes above wrong ones. IoU is the area that two boxes share, over the area "
        f"that they cover. Below, a hit has the right class and an IoU from {findings.iou:g} up.",
    )
    yield from (tag("p", caveat) for caveat in advice.caveats(findings))
    yield tag("p", advice.which_threshold(findings), class_="threshold")
    yield tag("h2", "What to fix first")
    items = [
        tag(
            "li",
            tag("b", each.fault),
            f" ({each.cost})",
            tag("p", each.evidence),
            tag("p", tag("i", each.remedy)),
        )
        for each in advice.what_to_fix(findings)
    ]
    yield tag("ol", *items) if items else tag("p", "No kind of error costs even half a point.")


def _errors(findings: Findings) -> Iterator[Html]:
    unit, errors = f"AP{100 * findings.iou:g}", findings.errors
    yield tag("h2", "Where AP is lost")
    yield tag(
        "p",
        f"{unit} is {points(findings.ap_at_iou)}. Each row is what it would gain if only that kind "
        "of error were mended. Counts include the lowest scores, which cost little.",
    )
    most = max(error.lost for error in errors.values()) or 1
    rows = (
        (name.capitalize(), _MEANINGS[name], error.number, _bar(error.lost, 12 * error.lost / most))
        for name, error in sorted(errors.items(), key=lambda pair: -pair[1].lost)
    )
    yield table(("Error", "Meaning", "Count", f"{unit} lost"), rows)


def _curves(findings: Findings) -> Iterator[Html]:
    yield tag("h2", "Scores and thresholds")
    yield tag(
        "p",
        "All classes together. The envelope is the best precision at that recall or a higher one, "
        "and AP is the area under a class's envelope. F1 balances precision and recall. In the "
        "last plot, detections at the lower right are confident and wrong.",
    )
    yield charts.overview(findings)


def _classes(findings: Findings) -> Iterator[Html]:
    def row(label: int) -> tuple[object, ...]:
        (ap, *by_size), curve = map(defined, findings.by_size[label]), findings.curves[label]
        chosen = ["-"] * 4
        if best := curve.best():
            chosen = [advice.shown(best.threshold), *(f"{share:.0%}" for share in best[1:])]
        name, plot = findings.classes[label].name, charts.small_curve(curve)
        return name, curve.objects, _bar(ap, 6 * (ap or 0)), *map(points, by_size), plot, *chosen

    (present,) = np.nonzero(findings.objects)
    yield tag("h2", "Classes")
    yield tag(
        "p",
        "The weakest first, without those that have no object here. Each curve is precision "
        "against recall, over its shaded envelope. The threshold gives the class's best F1.",
    )
    header = "Class", "Objects", "AP", "Small", "Medium", "Large", "Curve", "Threshold"
    order = present[np.argsort(findings.by_size[present, 0], kind="stable")]
    yield table((*header, "Precision", "Recall", "F1"), map(row, order.tolist()))


def _confusion(findings: Findings) -> Iterator[Html]:
    matrix, names = findings.confusion, [category.name for category in findings.classes]
    faults = (matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal())[:-1]
    (active,) = np.nonzero(faults + matrix.diagonal()[:-1])
    labels = np.sort(active[np.argsort(-faults[active], kind="stable")[:_MATRIX_CLASSES]]).tolist()
    cut = f" These are the {len(labels)} classes with the most faults." * (
        len(labels) < len(active)
    )

    def row(real: int, name: str) -> list[object]:
        def cell(said: int) -> Html:
            count, colour = matrix[real, said], "31 119 180" if said == real else "214 39 40"
            shade = (
                f"background: rgb({colour} / {0.12 + 0.5 * count / max(matrix[real].sum(), 1):.2f})"
            )
            return tag("div", count, style=shade) if count else Html()

        return [name, *map(cell, [*labels, -1])]

    yield tag("h2", "Confusion")
    yield tag(
        "p",
        f"At the threshold of {advice.shown(findings.threshold)}. Rows are what is annotated, and "
        f"columns what was detected, so blue is right and red is wrong.{cut}",
    )
    header = ["", *(tag("span", names[label]) for label in labels), tag("span", "(missed)")]
    rows = [*(row(label, names[label]) for label in labels), row(-1, "(nothing)")]
    yield tag("div", table(header, rows), class_="matrix")


def _worst_images(findings: Findings) -> Iterator[Html]:
    if worst := findings.worst_images(_WORST_IMAGES):
        yield tag("h2", "The worst images")
        yield tag(
            "p",
            *(tag("span", name, class_=f"key {kind}") for kind, name in _KEY.items()),
            "At the same threshold. Point at a box for its name.",
        )
        yield _gallery((faults_drawn(findings, index) for index in worst), "24rem")


def _queries(study: QueryStudy, threshold: float) -> Iterator[Html]:
    yield tag("h2", "Where queries look")
    yield tag(
        "p",
        "A query is one of the model's slots for an object. Yellow marks what it read in the last "
        "layer to give the green box: its attention, or the points that it sampled.",
    )
    yield _gallery(study.glances(threshold), "17rem")
    yield tag("h2", "Where each query fires")
    yield tag(
        "p",
        f"{len(study.fired(threshold))} queries passed the threshold in {len(study.seen)} "
        "images. For the busiest, each dot is the centre of a box, and larger for a larger box. "
        "Learned queries keep to a region. Those chosen from the image are only ranks, and roam.",
    )
    yield _gallery(study.habits(threshold), "8.5rem")


def _gallery(figures: Iterable[Html], side: str) -> Html:
    return tag("div", *figures, class_="gallery", style=f"--side: {side}")


def _bar(fraction: float | None, rem: float) -> Html:
    bar = tag("span", class_="bar", style=f"width: {max(rem, 0):.2f}rem")
    return tag("span", points(fraction), bar, style="white-space: nowrap")
