"""Hands steps to the devices without waiting for them."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxdet import parallel
from jaxdet.data.loader import Batch
from jaxdet.training.job import Job
from jaxdet.training.state import State
from jaxdet.training.step import Report, Scalars


class Stretch(NamedTuple):
    """Finished steps, each with the records that this process gave it."""

    steps: list[tuple[Report, np.ndarray]]
    data_seconds: float  # that the devices may have stood idle for want of a batch
    call_seconds: float  # which for a first step is its compilation


class Stepper:
    def __init__(self, job: Job, state: State, batches: Iterator[Batch], step: int) -> None:
        """`batches` starts at the oldest that this first step, or any later one, echoes."""
        self.state, self._programs, self._is_echoed = state, job.programs, job.echoes.times > 1
        self._batches = job.echoes(batches, step, self._sent)
        self._scalars = job.programs.devices.replicate(Scalars.of(job.experiment))
        self._running: list[tuple[Report, np.ndarray]] = []
        self._data_seconds = self._call_seconds = 0.0
        self._fetch()

    def start(self, step: int, schedule: float) -> None:
        """Queues a step, then sends the next one's batch to the devices."""
        number, factor = self._programs.devices.repeat((np.int32(step), np.float32(schedule)))
        scalars, called = self._scalars._replace(step=number, schedule=factor), time.monotonic()
        self.state, report = self._programs.train(self.state, scalars, *self._batch)
        self._running.append((report, self._indices))
        returned = time.monotonic()
        self._fetch()
        self._call_seconds += returned - called
        if report.applied.is_ready():  # type: ignore[attr-defined]
            self._data_seconds += time.monotonic() - returned

    def finish(self) -> Stretch:
        """Waits for the steps that were started."""
        reports, indices = zip(*self._running, strict=True)
        steps = list(zip(parallel.one_copy(reports), indices, strict=True))
        stretch = Stretch(steps, self._data_seconds, self._call_seconds)
        self._running, self._data_seconds, self._call_seconds = [], 0.0, 0.0
        return stretch

    def _fetch(self) -> None:
        self._batch, self._indices = next(self._batches)

    def _sent(self, batch: Batch) -> tuple[tuple[Any, ...], np.ndarray]:
        devices = self._programs.devices
        images, targets = devices.send(devices.split((batch.images, batch.targets)))
        features = (
            self._programs.features(self.state.variables, images) if self._is_echoed else None
        )
        return (images, targets, features), batch.indices
