"""Each metric against steps, epochs and training time, as PNG and SVG."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxdet.plotting import styled
from jaxdet.studies import labels
from jaxdet.studies.comparing.comparison import Comparison
from jaxdet.studies.comparing.curves import PERCENTAGES, MeanCurve, Points
from jaxdet.studies.comparing.groups import Group
from jaxdet.studies.reports.pictures import Chart, Picture
from jaxdet.terminal import printable

_AXES = {"steps": "steps", "epochs": "epochs", "seconds": "training time (s)"}
_TITLES = {"instability": "matching instability (%)", "loss": "training loss"}
_MAX_GROUPS, _MAX_LOSSES, _MAX_LABEL_LENGTH, _MAX_MARKED_POINTS = 10, 4, 56, 25
_ABOVE_100 = 102  # leaves room for a marker
_MARKERS = "os^Dv<>PXp"  # for print without colour
_WIDTH, _PLOT_HEIGHT, _LEGEND_ROW, _BELOW, _ABOVE = 4.4, 2.5, 0.17, 0.55, 0.1  # inches


class _Line(NamedTuple):
    group: Group
    style: int
    mean: MeanCurve


def draw(comparison: Comparison) -> tuple[list[Chart], list[str]]:
    """The charts, and notes on what they leave out."""
    chosen = dict.fromkeys([comparison.baseline, *comparison.ranked, *comparison.groups])
    best = [group for group in chosen if group][:_MAX_GROUPS]
    styles = dict(enumerate(group for group in comparison.groups if group in best))
    notes = []
    if len(styles) < len(comparison.groups):
        notes.append(f"Figures show {len(styles)} groups: the baseline and the best of the rest.")

    def lines(metric: str) -> list[_Line]:
        return [_Line(g, style, mean) for style, g in styles.items() if (mean := g.curve(metric))]

    plots = [(metric, metric, lines(metric)) for metric in PERCENTAGES]
    losses = labels.grouped(lines("loss"), lambda line: line.group.loss_function)
    for number, own in enumerate(losses[:_MAX_LOSSES], 1):
        plots.append((f"loss{number}" if len(losses) > 1 else "loss", "loss", own))
    if len(losses) > 1:
        left_out = f" {_MAX_LOSSES} of them are drawn." * (len(losses) > _MAX_LOSSES)
        notes.append(f"{len(losses)} different losses are in use, and are drawn apart.{left_out}")
    with styled():
        return [_chart(*plot) for plot in plots if plot[-1]], notes


def _chart(name: str, metric: str, lines: list[_Line]) -> Chart:
    title = _TITLES.get(metric, metric)
    heading = title[0].upper() + title[1:]
    if name != metric:
        heading += f" of {'; '.join(line.group.label for line in lines)}"
    return Chart(heading, list(_pictures(name, title, lines)))


def _pictures(name: str, title: str, lines: list[_Line]) -> Iterator[Picture]:
    """One figure serves all three axes, because making its ticks and legend is the slow part."""
    bottom = _BELOW + _LEGEND_ROW * len(lines)
    height = bottom + _PLOT_HEIGHT + _ABOVE
    figure = Figure(figsize=(_WIDTH, height))
    axes = figure.add_axes((0.14, bottom / height, 0.82, _PLOT_HEIGHT / height))
    axes.set(
        ylabel=title, ylim=(0, min(_top(lines), _ABOVE_100 if name in PERCENTAGES else np.inf))
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(alpha=0.25)
    for axis, axis_title in _AXES.items():
        for earlier in (*axes.lines, *axes.collections):
            earlier.remove()
        ends = [_plot(axes, line, getattr(line.mean.curve, axis)) for line in lines]
        axes.set(xlabel=axis_title, xlim=(0, 1.03 * max(ends) or 1))
        if not figure.legends:
            names = [_legend_entry(line) for line in lines]
            figure.legend(axes.lines, names, loc="lower center", frameon=False, borderaxespad=0)
        png, svg = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=200, pil_kwargs={"compress_level": 3})
        figure.savefig(svg, format="svg", metadata={"Date": None})
        description = f"{title} against {axis_title}"
        yield Picture(f"{name}-{axis}", description, png.getvalue(), svg.getvalue())


def _plot(axes: Axes, line: _Line, x: Points) -> float:
    """Draws the mean and its band, and says where they end."""
    y, margin, colour = line.mean.curve.values, line.mean.margin, f"C{line.style}"
    marker = _MARKERS[line.style] if len(x) <= _MAX_MARKED_POINTS else None
    dashes = "-" if line.group.finished else ":"
    axes.plot(x, y, dashes, color=colour, marker=marker, markersize=3, linewidth=1.3)
    if line.mean.seeds > 1 and len(x) > 1:
        axes.fill_between(x, y - margin, y + margin, color=colour, alpha=0.15, linewidth=0)
    elif line.mean.seeds > 1:
        axes.vlines(x, y - margin, y + margin, color=colour, alpha=0.5)
    return x[-1]


def _top(lines: list[_Line]) -> float:
    """Cuts off a wide band from few seeds, so that it does not flatten the curves."""
    highest = max(line.mean.curve.values.max() for line in lines)
    band = max(np.nan_to_num(line.mean.curve.values + line.mean.margin).max() for line in lines)
    return 1.04 * np.clip(band, highest, 1.25 * highest) or 1


def _legend_entry(line: _Line) -> str:
    label = printable(line.group.label)
    if len(label) > _MAX_LABEL_LENGTH:
        label = f"{label[: _MAX_LABEL_LENGTH // 2]}…{label[-_MAX_LABEL_LENGTH // 2 + 1 :]}"
    if not line.group.finished:
        return f"{label} ({max(line.group.runs, key=lambda run: run.step).status})"
    return f"{label} ({line.mean.seeds} seed{'s' * (line.mean.seeds > 1)})"
