"""Opening a run folder or a published checkpoint."""

import os
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

from jaxdet import precision, runtime, weights
from jaxdet.api.experiments import ExperimentLike, load_experiment
from jaxdet.config import override, require
from jaxdet.data import Sizing
from jaxdet.detector import Detector, PromptedDetector
from jaxdet.errors import UserError
from jaxdet.inference.model import ModelPredictor
from jaxdet.inference.prompted import PromptedPredictor
from jaxdet.prompting.tokens import read_tokenizer
from jaxdet.structures import PROMPTS
from jaxdet.training import Run
from jaxdet.training.checkpoints import Checkpoints

_CHANGEABLE = (
    "model.decode",
    "model.head.decode",
    "model.suppress",
    "model.count",
    "model.proposer.count",
    "model.inference_layers",
    "image_size",
    "short_side",
    "stretch",
    "precision",
)


@dataclass(frozen=True)
class Settings:
    """What can be changed without training again."""

    model: Detector
    image_size: int
    short_side: int | None
    stretch: bool = False
    precision: str = precision.FULL

    def __post_init__(self) -> None:
        precision.check(self.precision)


def load_trained(
    model: str | os.PathLike[str],
    experiment: ExperimentLike | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> ModelPredictor:
    runtime.configure()
    for path in overrides or {}:
        allowed = f"{path}.".startswith(tuple(f"{name}." for name in _CHANGEABLE))
        require(allowed, f"Override '{path}': a trained model takes only {', '.join(_CHANGEABLE)}.")
    run, trained_on = Run(Path(model).expanduser()), None
    if run.manifest_file.exists():
        detector = run.setting("model", load_experiment(experiment) if experiment else None)
        settings = Settings(detector, run.setting("image_size"), run.setting("short_side"))
        found, trained_on = _from_run(run), run.manifest["data"]["fingerprint"]
    else:
        found = weights.convert(weights.download(os.fspath(model)))
        if found.model is None or found.sizing is None:
            raise UserError(
                f"{found.source} is only a backbone. Train a detector with it as `weights`."
            )
        settings = Settings(found.model, *astuple(found.sizing)[:3])
    settings, variables = override(settings, overrides or {}), unflatten_dict(found.variables, "/")
    is_bicubic = bool(found.sizing and found.sizing.bicubic)
    sizing = Sizing(settings.image_size, settings.short_side, settings.stretch, is_bicubic)
    usage = found.classes, sizing, trained_on, settings.precision
    if isinstance(settings.model, PromptedDetector):
        assert found.tokenizer
        return PromptedPredictor(settings.model, variables, found.tokenizer, *usage)
    return ModelPredictor(settings.model, variables, *usage)


def starting_weights(source: str) -> weights.Pretrained:
    """The weights in a run folder, a checkpoint's folder or a hub repository."""
    run = Run(Path(source).expanduser())
    if run.manifest_file.exists():
        return _from_run(run)
    return weights.convert(weights.download(source))


def _from_run(run: Run) -> weights.Pretrained:
    variables = Checkpoints(run.checkpoint_folder).best()
    tokenizer = read_tokenizer(run.tokenizer_file) if variables.pop(PROMPTS, None) else None
    flat = flatten_dict(variables, sep="/")
    return weights.Pretrained(os.fspath(run), flat, run.classes, tokenizer=tokenizer)
