"""The page's plots."""

import io
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from jaxdet.analysis.advice import shown
from jaxdet.analysis.findings import Findings
from jaxdet.evaluation.curves import Curve
from jaxdet.markup import Html, data_url, tag
from jaxdet.plotting import styled

_MOST_POINTS, _MOST_SMALL_POINTS, _BINS = 600, 120, 25


def overview(findings: Findings) -> Html:
    plots = {
        "Precision against recall": _precision_and_recall,
        "What each threshold gives": _thresholds,
        "Score against IoU": _score_and_overlap,
    }
    with styled():
        return tag("div", *(_plot(*pair, findings) for pair in plots.items()), class_="chart")


def small_curve(curve: Curve) -> Html:
    """Written directly, since there may be a thousand classes."""
    places = _sampled(curve, _MOST_SMALL_POINTS)

    def line(precision: np.ndarray) -> str:
        pairs = zip(100 * curve.recall[places], 100 - 100 * precision[places], strict=True)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)

    shapes = []
    if len(places):
        top, end = 100 - 100 * curve.envelope[0], 100 * curve.recall[-1]
        area = f"0,100 0,{top:.1f} {line(curve.envelope)} {end:.1f},100"
        shapes = [tag("polygon", points=area), tag("polyline", points=line(curve.precision))]
    return tag("svg", *shapes, class_="curve", viewBox="0 0 100 100", preserveAspectRatio="none")


def _sampled(curve: Curve, count: int) -> np.ndarray:
    """Hits from all along the curve, each with the detection before it, and the last detection."""
    (hits,) = np.nonzero(np.diff(curve.hits, prepend=0))
    hits = hits[:: 2 * len(hits) // count + 1]
    places = np.unique([*hits, *(hits - 1), len(curve.hits) - 1])
    return places[places >= 0]


def _plot(title: str, draw: Callable[[Axes, Findings], None], findings: Findings) -> Html:
    figure = Figure(figsize=(4.2, 3.3), layout="constrained")
    axes = figure.add_subplot(title=title, xlim=(0, 1), ylim=(0, 1.02))
    draw(axes, findings)
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return tag("img", alt=title, src=data_url(file.getvalue(), "svg+xml"))


def _precision_and_recall(axes: Axes, findings: Findings) -> None:
    curve = findings.pooled
    places = _sampled(curve, _MOST_POINTS)
    axes.plot(curve.recall[places], curve.precision[places], "0.6", linewidth=0.8, label="measured")
    axes.step(curve.recall[places], curve.envelope[places], "C0", where="pre", label="envelope")
    if best := curve.best():
        axes.plot(best.recall, best.precision, "ko", label=f"threshold {shown(best.threshold)}")
    axes.set(xlabel="recall: share of objects found", ylabel="precision: share of boxes right")
    axes.legend(loc="lower left", frameon=False)


def _thresholds(axes: Axes, findings: Findings) -> None:
    curve = findings.pooled
    places = _sampled(curve, _MOST_POINTS)
    for name, values in {
        "precision": curve.precision,
        "recall": curve.recall,
        "F1": curve.f1,
    }.items():
        axes.plot(curve.scores[places], values[places], label=name)
    axes.axvline(findings.threshold, color="k", linestyle=":", linewidth=1)
    axes.set(xlabel="threshold", xlim=_score_range(findings))
    axes.legend(frameon=False)


def _score_and_overlap(axes: Axes, findings: Findings) -> None:
    limits = [_score_range(findings), (0, 1)]
    counts, x, y = np.histogram2d(findings.detections.scores, findings.overlaps, _BINS, limits)
    norm = LogNorm(0.3, max(counts.max(), 2))
    mesh = axes.pcolormesh(x, y, np.ma.masked_equal(counts.T, 0), cmap="Blues", norm=norm)
    axes.figure.colorbar(mesh, label="detections", format="%g")
    axes.axhline(findings.iou, color="k", linestyle=":", linewidth=1)
    axes.axvline(findings.threshold, color="k", linestyle=":", linewidth=1)
    axes.set(xlabel="score", xlim=limits[0], ylabel="IoU with the nearest object of its class")


def _score_range(findings: Findings) -> tuple[float, float]:
    """Other tools' scores need not be probabilities."""
    scores = findings.detections.scores
    return float(scores.min(initial=0)), float(scores.max(initial=1))
