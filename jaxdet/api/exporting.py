"""From a trained model to a bundle."""

import os
from pathlib import Path

from jaxdet.api.loading import ModelLike, name_of, opened
from jaxdet.data import DataLike, open_dataset
from jaxdet.errors import UserError
from jaxdet.exporting import Export, check_request, write_bundle
from jaxdet.inference.model import ModelPredictor


def export(
    model: ModelLike,
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    data: DataLike | None = None,
    split: str | None = None,
    int8: bool = False,
    square: bool = False,
) -> Export:
    """Writes a folder that runs without jaxdet, in float32 unless `int8`, and checks it.

    With `data` it also measures both. `square` writes one program, on a canvas for any image.
    An open-vocabulary model is written with its prompts, and without its text tower.
    """
    folder, runtime = Path(out).expanduser(), (format or ("onnx" if int8 else "stablehlo")).lower()
    check_request(folder, runtime, int8, data is not None)
    dataset, loaded = None if data is None else open_dataset(data), opened(model)
    if not isinstance(loaded, ModelPredictor):
        raise UserError(
            f"{name_of(model)} is a bundle already. Export the model that it came from."
        )
    if dataset and not loaded.classes:
        loaded = loaded.for_classes(dataset.classes)
    loaded.require_classes()
    source = ModelPredictor(
        loaded.model, loaded.variables, loaded.classes, loaded.sizing, loaded.trained_on
    )
    source.thresholds = loaded.thresholds
    dataset = dataset and source.open(dataset)
    return write_bundle(source, folder, runtime, dataset, split, int8, square)
