"""The training loop, which serves every family."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from jaxdet import parallel
from jaxdet.run_folder import Run
from jaxdet.structures import Variables
from jaxdet.terminal import note, progress_bar
from jaxdet.training import pictures
from jaxdet.training.checkpoints import Checkpoints
from jaxdet.training.clock import Clock, Stopwatch, make_clock
from jaxdet.training.data import TrainingData
from jaxdet.training.experiment import Experiment
from jaxdet.training.manifest import make_manifest
from jaxdet.training.monitor import Dispatched, Monitor, Observer
from jaxdet.training.programs import Programs
from jaxdet.training.state import State
from jaxdet.training.step import Scalars
from jaxdet.training.validation import validate

_MAX_SECONDS_BETWEEN_SAVES = 600


@dataclass(frozen=True)
class Job:
    """An experiment, with all that it needs to run."""

    experiment: Experiment
    data: TrainingData
    programs: Programs
    initial_variables: Callable[[], Variables]


def fit(job: Job, run: Run, stopwatch: Stopwatch, observe: Observer | None = None) -> None:
    """Trains into `run`, from its latest checkpoint if it has one."""
    experiment, devices = job.experiment, job.programs.devices
    with (
        run.claim(make_manifest(experiment, job.data, devices)),
        Checkpoints(run.checkpoint_folder, writing=True) as saved,
    ):
        start = saved.position()
        if start.progress >= 1:
            note(f"{run.path} is already trained, to step {start.step}.")
            return
        if start.step:
            note(f"Resuming {run.path} after step {start.step}.")
        variables, moments = saved.latest() if start.step else (job.initial_variables(), None)
        note(f"Devices: {len(devices)} of {len(parallel.Devices.all())} ({devices.platform})")
        state = devices.replicate(State.create(variables, experiment.optimizer, moments))
        images = len(job.data.samples("train", experiment.sizing))
        run.rewind_metrics(start.step)
        _train(job, state, make_clock(experiment, images, start, stopwatch), run, saved, observe)


def _train(
    job: Job,
    state: State,
    clock: Clock,
    run: Run,
    checkpoints: Checkpoints,
    observe: Observer | None,
) -> None:
    experiment, (devices, step, validation_step) = job.experiment, job.programs
    train, val = (job.data.samples(split, experiment.sizing) for split in ("train", "val"))
    optimizer, scalars = experiment.optimizer, Scalars.of(experiment)
    monitor = Monitor(run, experiment, train.records)
    batches = experiment.loader(train, clock.progress_before).batches(clock.position.step)
    saved_at = time.monotonic()

    with closing(batches), progress_bar() as bar:
        task = bar.add_task(monitor.status, total=1)
        while clock.position.progress < 1:
            waiting = Stopwatch(time.monotonic())
            images, targets, indices = next(batches)
            waited = waiting.seconds
            factor = optimizer.schedule(clock.schedule_progress)
            now = scalars._replace(step=np.int32(clock.position.step), schedule=np.float32(factor))
            state, report = step(state, devices.repeat(now), *devices.split((images, targets)))
            evaluation_due = clock.tick()
            rate = optimizer.learning_rate * factor
            monitor.add(Dispatched(report, clock.position, rate, indices, waited))
            bar.update(task, description=monitor.status, completed=clock.position.progress)

            if evaluation_due:
                with monitor.paused():
                    score = partial(validation_step, state.variables, devices.repeat(scalars.model))
                    validation = validate(score, val, job.data.classes, devices)
                    monitor.add_validation(validation, clock.position)
                    ap = validation.scores["AP"] or 0.0
                    checkpoints.save(parallel.one_copy(state), clock.position, ap)
                    if observe:
                        observe(clock.position.progress, ap)
                clock.evaluated()
                saved_at = time.monotonic()
            elif time.monotonic() - saved_at > _MAX_SECONDS_BETWEEN_SAVES:
                with monitor.paused():
                    checkpoints.save(parallel.one_copy(state), clock.position, None)
                saved_at = time.monotonic()

    pictures.save_curves(run)
    pictures.save_detections(run, val.records, validation.predictions)
