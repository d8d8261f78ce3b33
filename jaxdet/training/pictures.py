"""The two pictures that a run leaves in its folder."""

from collections.abc import Sequence

from PIL import Image

from jaxdet.data import Record
from jaxdet.data.drawing import contact_sheet
from jaxdet.evaluation import Prediction
from jaxdet.run_folder import Run
from jaxdet.structures import DEFAULT_THRESHOLD

_SHEET_IMAGES = 12
_PANELS = {"loss": ("loss", "val_loss"), "validation average precision": ("AP", "AP50")}


def save_curves(run: Run) -> None:
    from matplotlib.figure import Figure  # slow to import

    lines = run.metrics()
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
        for name in names:
            points = {line["step"]: line[name] for line in lines if line.get(name) is not None}
            marker = "o" if len(points) < 20 else None
            axes.plot(list(points), list(points.values()), marker=marker, label=name)
        axes.set(title=title, xlabel="step", xlim=(0, None), ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(run.path / "curves.png", dpi=120)


def detections(records: Sequence[Record], predictions: Sequence[Prediction]) -> Image.Image:
    images = [record.image() for record in records[:_SHEET_IMAGES]]
    confident = [p.select(p.scores >= DEFAULT_THRESHOLD) for p in predictions[:_SHEET_IMAGES]]
    return contact_sheet(list(map(Prediction.captioned, confident, images, strict=True)))
