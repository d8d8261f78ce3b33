"""Training an experiment."""

import os
import time
from dataclasses import replace
from pathlib import Path

from jaxdet import runtime, weights
from jaxdet.api.experiments import ExperimentLike, load_experiment
from jaxdet.api.loading import starting_weights
from jaxdet.config import require
from jaxdet.data import open_dataset
from jaxdet.structures import Variables
from jaxdet.training import Run
from jaxdet.training.clock import Stopwatch


def train(
    experiment: ExperimentLike, out: str | os.PathLike[str], *, started: float | None = None
) -> Run:
    """Trains into the folder `out`, or resumes there if it holds this same experiment.

    `minutes` counts from `started`, a `time.monotonic()` that defaults to now.
    """
    from jaxdet.training.loop import fit  # Orbax is slow to import

    stopwatch = Stopwatch(time.monotonic() if started is None else started)
    runtime.configure()
    plan = load_experiment(experiment)
    require(plan.data is not None, "The experiment names no data. Give --data PATH, or set `data`.")
    dataset = open_dataset(plan.data or "")
    require(bool(dataset.classes), f"{dataset.source} has no classes. Annotate some objects first.")
    plan = replace(plan, model=plan.model.clone(num_classes=len(dataset.classes)))

    def initial_variables() -> Variables:
        with stopwatch.paused():
            pretrained = starting_weights(plan.weights) if plan.weights else None
        return weights.initial_variables(plan.model, dataset.classes, pretrained, plan.seed)

    run = Run(Path(out).expanduser())
    fit(plan, dataset, initial_variables, run, stopwatch)
    return run
