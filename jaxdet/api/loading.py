"""Opening whatever names a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxdet.config import require
from jaxdet.inference import Predictor
from jaxdet.inference.bundles import BundlePredictor, is_bundle

if TYPE_CHECKING:
    from jaxdet.api.experiments import ExperimentLike

ModelLike = str | os.PathLike[str] | Predictor


def load(
    model: str | os.PathLike[str],
    experiment: ExperimentLike | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Predictor:
    """Opens a run folder at its best checkpoint, a bundle, or a published detector's id or folder.

    Loading runs no code from the folder, so a model with custom parts needs its `experiment`.
    `overrides` may change the model's decoding, `model.inference_layers`, `image_size`,
    `short_side`, `stretch` and `precision`.
    """
    if is_bundle(folder := Path(model).expanduser()):
        require(not overrides, f"{model}: a bundle's settings are fixed. Export it with --set.")
        predictor: Predictor = BundlePredictor(folder)
    else:
        from jaxdet.api.trained import load_trained  # an ONNX bundle needs no JAX

        predictor = load_trained(model, experiment, overrides)
    predictor.name = folder.resolve().name if folder.exists() else os.fspath(model)
    return predictor


def opened(model: ModelLike) -> Predictor:
    return model if isinstance(model, Predictor) else load(model)


def name_of(model: ModelLike) -> str:
    return "The model" if isinstance(model, Predictor) else os.fspath(model)
