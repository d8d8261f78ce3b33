"""The training loop, which serves every family."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from jaxdet import parallel
from jaxdet.data import Dataset
from jaxdet.data.batching import training_batches, verify
from jaxdet.structures import Variables
from jaxdet.terminal import note, progress_bar
from jaxdet.training import pictures
from jaxdet.training.checkpoints import Checkpoints
from jaxdet.training.clock import Clock, Stopwatch, make_clock
from jaxdet.training.experiment import Experiment
from jaxdet.training.monitor import Dispatched, Monitor
from jaxdet.training.run import Run
from jaxdet.training.state import State
from jaxdet.training.step import Scalars, train_step
from jaxdet.training.validation import Validator

_MAX_SECONDS_BETWEEN_SAVES = 600


def fit(
    experiment: Experiment,
    dataset: Dataset,
    initial_variables: Callable[[], Variables],
    run: Run,
    stopwatch: Stopwatch,
) -> None:
    """Trains into `run`, from its latest checkpoint if it has one."""
    prepared = dataset.for_training()
    for name in ("train", "val"):
        verify(prepared.splits[name].records)
        note(f"{name}: {prepared.splits[name].summary()}")
    with run.claim(experiment, dataset), Checkpoints(run.checkpoint_folder, writing=True) as saved:
        start = saved.position()
        if start.progress >= 1:
            note(f"{run.path} is already trained, to step {start.step}.")
            return
        if start.step:
            note(f"Resuming {run.path} after step {start.step}.")
        variables, moments = saved.latest() if start.step else (initial_variables(), None)
        devices = parallel.Devices.sharing(experiment.batch_size)
        note(f"Devices: {len(devices)} of {len(parallel.Devices.all())} ({devices.platform})")
        state = devices.replicate(State.create(variables, experiment.optimizer, moments))
        clock = make_clock(experiment, len(prepared.splits["train"].records), start, stopwatch)
        run.rewind_metrics(start.step)
        _train(experiment, prepared, state, devices, clock, run, saved)


def _train(
    experiment: Experiment,
    dataset: Dataset,
    state: State,
    devices: parallel.Devices,
    clock: Clock,
    run: Run,
    checkpoints: Checkpoints,
) -> None:
    records, optimizer = dataset.splits["train"].records, experiment.optimizer
    step = devices.map(partial(train_step, experiment.model, optimizer), donate=(0,))
    scalars = Scalars.of(experiment)
    validate = Validator(experiment, dataset, devices)
    monitor = Monitor(run, experiment, records)
    batches = training_batches(
        records,
        experiment.sizing,
        experiment.augment,
        experiment.batch_size,
        experiment.seed,
        first_step=clock.position.step,
    )
    saved_at = time.monotonic()

    with closing(batches), progress_bar() as bar:
        task = bar.add_task(monitor.status, total=1)
        while clock.position.progress < 1:
            images, targets, indices = next(batches)
            factor = optimizer.schedule(clock.schedule_progress)
            now = scalars._replace(step=np.int32(clock.position.step), schedule=np.float32(factor))
            state, report = step(state, devices.repeat(now), *devices.split((images, targets)))
            evaluation_due = clock.tick()
            monitor.add(
                Dispatched(report, clock.position, optimizer.learning_rate * factor, indices)
            )
            bar.update(task, description=monitor.status, completed=clock.position.progress)

            if evaluation_due or time.monotonic() - saved_at > _MAX_SECONDS_BETWEEN_SAVES:
                monitor.add(None)
                ap = None
                if evaluation_due:
                    validation = validate(state.variables)
                    monitor.add_validation(validation, clock.position)
                    ap = validation.scores["AP"] or 0.0
                checkpoints.save(parallel.one_copy(state), clock.position, ap)
                if evaluation_due:
                    clock.evaluated()
                saved_at = time.monotonic()

    pictures.save_curves(run)
    pictures.save_detections(run, dataset.splits["val"].records, validation.predictions)
