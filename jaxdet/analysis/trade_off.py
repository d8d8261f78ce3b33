"""The plot of AP against latency."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from PIL import Image

from jaxdet.plotting import styled
from jaxdet.terminal import printable

# An image size, milliseconds, and AP from 0 to 1.
Point = tuple[int, float, float]


def plot_trade_off(models: Mapping[str, Sequence[Point]]) -> Image.Image:
    with styled():
        figure = Figure(figsize=(6, 4), layout="constrained")
        axes = figure.add_subplot(xlabel="latency at batch 1 (ms)", ylabel="COCO AP")
        for own in map(sorted, models.values()):
            axes.plot([ms for _, ms, _ in own], [100 * ap for *_, ap in own], "o-")
            for size, ms, ap in own:
                axes.annotate(f"{size} px", (ms, 100 * ap), (5, -10), textcoords="offset points")
        axes.set(xlim=(0, 1.12 * axes.get_xlim()[1]))
        axes.margins(y=0.1)
        axes.grid(alpha=0.25)
        axes.legend(axes.lines, list(map(printable, models)), frameon=False)
        figure.savefig(file := io.BytesIO(), format="png", dpi=150)
    return Image.open(file).convert("RGB")
