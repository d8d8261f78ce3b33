"""Training experiments."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from jaxdet import config, hosts, parallel, runtime, weights
from jaxdet.api.experiments import ExperimentLike, load_experiment
from jaxdet.api.trained import starting_weights
from jaxdet.config import Structure, require
from jaxdet.data import Category, open_dataset
from jaxdet.detector import Detector
from jaxdet.run_folder import flush_to_disk
from jaxdet.structures import Variables
from jaxdet.training import Experiment, Run
from jaxdet.training.adapting import compute_in
from jaxdet.training.clock import Stopwatch
from jaxdet.training.data import TrainingData
from jaxdet.training.job import Job, Observer
from jaxdet.training.programs import Programs
from jaxdet.training.step import Execution

_KEPT_SOURCES, _KEPT_MODELS = 4, 8


def train(
    experiment: ExperimentLike,
    out: str | os.PathLike[str],
    *,
    overrides: Mapping[str, Any] | None = None,
    started: float | None = None,
) -> Run:
    """Trains into the folder `out`, or resumes there if it holds this same experiment.

    `minutes` counts from `started`, a `time.monotonic()` that defaults to now. Processes that
    a cluster's launcher started together all make this call, and train the one run.
    """
    stopwatch = Stopwatch(time.monotonic() if started is None else started)
    run = Run(Path(out).expanduser())
    Trainer(hosts.join()).train(load_experiment(experiment).override(overrides), run, stopwatch)
    return run


class Trainer:
    """Trains one experiment after another, and keeps recent data, weights and compilations."""

    def __init__(self, together: hosts.Hosts | None = None) -> None:
        runtime.configure()
        self._hosts = together or hosts.Hosts()
        self._data = lru_cache(_KEPT_SOURCES)(lambda source: TrainingData(open_dataset(source)))
        self._pretrained = lru_cache(_KEPT_SOURCES)(lambda name: name and starting_weights(name))
        self._initialiser = lru_cache(_KEPT_MODELS)(self._new_initialiser)
        self._programs = lru_cache(_KEPT_MODELS)(Programs.of)

    def prepare(self, experiment: Experiment) -> tuple[Experiment, TrainingData]:
        """The experiment adapted to its data and with its number of classes, and that data."""
        remedy = "The experiment names no data. Give --data PATH, or set `data`."
        require(experiment.data is not None, remedy)
        data = self._data(experiment.data)
        experiment = experiment.adapted(data.records)
        model = experiment.model.clone(num_classes=len(data.classes))
        return replace(experiment, model=model), data

    def check(self, experiment: Experiment) -> None:
        """Raises unless the model builds, and its weights and parameter groups fit it."""
        plan, data = self.prepare(experiment)
        paths = self._initialiser(Structure.of(plan.model), data.classes, plan.weights).paths
        plan.check_parameters(paths)

    def train(
        self,
        experiment: Experiment,
        run: Run,
        stopwatch: Stopwatch,
        observe: Observer | None = None,
    ) -> None:
        from jaxdet.training.fitting import fit  # tensorboardX is slow to import

        if experiment.rules and not experiment.compute:
            compute = self._hosts.from_leader(partial(_planned_compute, experiment, run))
            experiment = replace(experiment, compute=compute)
        plan, data = self.prepare(experiment)
        model, devices = Structure.of(plan.model), self._devices(plan)

        def initial_variables() -> Variables:
            with stopwatch.paused():
                self._pretrained(plan.weights)
            initialise = self._initialiser(model, data.classes, plan.weights)
            plan.check_parameters(initialise.paths)
            if initialise.tokenizer:
                run.tokenizer_file.write_text(initialise.tokenizer.to_str(), encoding="utf-8")
                flush_to_disk(run.tokenizer_file)
            return initialise(plan.seed, config.scalars(plan.model))

        execution = Execution.of(plan, devices)
        programs = self._programs(model, Structure.of(plan.optimizer), execution, devices)
        fit(Job(plan, data, programs, self._hosts, initial_variables, observe), run, stopwatch)

    def _devices(self, plan: Experiment) -> parallel.Devices:
        at_once, processes = plan.batch_size // plan.accumulate, self._hosts.count
        require(
            at_once % processes == 0,
            f"{processes} processes cannot share {at_once} images equally. "
            f"Make batch_size a multiple of {processes * plan.accumulate}.",
        )
        return parallel.Devices.sharing(at_once, processes)

    def _new_initialiser(
        self, model: Structure[Detector], classes: tuple[Category, ...], source: str | None
    ) -> weights.Initialiser:
        return weights.Initialiser(model.example, classes, self._pretrained(source))


def _planned_compute(experiment: Experiment, run: Run) -> float:
    """A run keeps what its rules chose, even if it goes on for longer or on another machine."""
    earlier = run.has_results and run.manifest["experiment"]["with"].get("compute")
    return earlier or compute_in(experiment.minutes)
