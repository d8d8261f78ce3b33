"""Opening a trained model."""

import os
from pathlib import Path

from flax.traverse_util import flatten_dict, unflatten_dict

from jaxdet import runtime, weights
from jaxdet.api.experiments import ExperimentLike, load_experiment
from jaxdet.data import Sizing
from jaxdet.errors import UserError
from jaxdet.inference import Predictor
from jaxdet.structures import Variables
from jaxdet.training import Run


def load(model: str | os.PathLike[str], experiment: ExperimentLike | None = None) -> Predictor:
    """Opens a run folder at its best checkpoint, or a published detector by hub id or folder.

    Loading runs no code from the folder, so a model with custom parts needs its `experiment`.
    """
    runtime.configure()
    run = Run(Path(model).expanduser())
    if run.manifest_file.exists():
        detector = run.setting("model", load_experiment(experiment) if experiment else None)
        sizing = Sizing(run.setting("image_size"), run.setting("short_side"))
        trained_on = run.manifest["data"]["fingerprint"]
        return Predictor(detector, _best_variables(run), run.classes, sizing, trained_on)
    found = weights.convert(weights.download(os.fspath(model)))
    if found.model is None or found.sizing is None:
        raise UserError(
            f"{found.source} is only a backbone. Train a detector with it as `weights`."
        )
    return Predictor(
        found.model, unflatten_dict(found.variables, sep="/"), found.classes, found.sizing
    )


def starting_weights(source: str) -> weights.Pretrained:
    """The weights in a run folder, a checkpoint's folder or a hub repository."""
    run = Run(Path(source).expanduser())
    if run.manifest_file.exists():
        return weights.Pretrained(source, flatten_dict(_best_variables(run), sep="/"), run.classes)
    return weights.convert(weights.download(source))


def _best_variables(run: Run) -> Variables:
    from jaxdet.training.checkpoints import Checkpoints  # Orbax is slow to import

    with Checkpoints(run.checkpoint_folder) as checkpoints:
        return checkpoints.best()
