"""From unlabelled images to a dataset that a model has labelled."""

import os
from dataclasses import replace
from pathlib import Path

from jaxdet.api.loading import ModelLike, opened
from jaxdet.config import require
from jaxdet.data import Dataset, open_dataset
from jaxdet.data.export import check_is_free, write_coco
from jaxdet.inference import Tiling
from jaxdet.inference.labelling import as_dataset
from jaxdet.inference.predictor import ImagesLike
from jaxdet.inference.views import each_image
from jaxdet.prompting import PromptsLike
from jaxdet.terminal import tracked


def label(
    model: ModelLike,
    images: ImagesLike,
    out: str | os.PathLike[str],
    *,
    prompts: PromptsLike | None = None,
    threshold: float | None = None,
    tiling: Tiling | None = None,
) -> Dataset:
    """Writes a new COCO folder, with copies of the images, that is marked as model-labelled."""
    check_is_free(Path(out).expanduser())
    each = each_image(images)
    sources = list(
        {s.resolve() if isinstance(s, Path) else n: s for n, s in enumerate(each)}.values()
    )
    predictor = opened(model) if prompts is None else opened(model).prompted(prompts)
    found = tracked(predictor.stream(sources, threshold, tiling), len(sources), "Labelling")
    least = " or ".join(
        map(str, sorted({*predictor.thresholds} if threshold is None else {threshold}))
    )
    dataset = as_dataset(found, predictor.classes, f"{predictor.name}, at scores from {least}")
    require(
        bool(dataset.split().counts()["boxes"]),
        f"Nothing scores {least} or more, so nothing was written. "
        "Try a lower --threshold or other prompts, with 'jaxdet predict --draw'.",
    )
    write_coco(dataset, out)
    return replace(open_dataset(out), left_out=dataset.left_out)
