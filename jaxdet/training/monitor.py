"""Turns the step's reports into lines of `metrics.jsonl`, and notices divergence."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from jaxdet import parallel
from jaxdet.data import Record
from jaxdet.errors import DivergenceError, some_of
from jaxdet.run_folder import Run
from jaxdet.terminal import note
from jaxdet.training.clock import Position, Stopwatch
from jaxdet.training.experiment import Experiment
from jaxdet.training.instability import record_matches
from jaxdet.training.step import Report
from jaxdet.training.validation import Validation

_MAX_SKIPS_IN_A_ROW = 10

# Hears the progress and the AP of each evaluation, once it is saved. It may raise to stop the run.
Observer = Callable[[float, float], None]


class Dispatched(NamedTuple):
    """A step that a device may still be working on."""

    report: Report
    position: Position
    learning_rate: float
    indices: np.ndarray
    data_seconds: float


class Monitor:
    """Reads each report one step late, so that devices never wait for the host."""

    def __init__(self, run: Run, experiment: Experiment, records: Sequence[Record]) -> None:
        self._run, self._experiment, self._records = run, experiment, records
        self._unread: Dispatched | None = None
        self._since_last_line: list[dict[str, Any]] = []
        self._skipped = self._skipped_in_a_row = 0
        self._watch = Stopwatch(time.monotonic())
        self._last_read: float | None = None
        self._step_seconds: list[float] = []
        self._data_seconds: list[float] = []
        self.status = "compiling"

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Reads and writes everything so far. What follows is no part of any step's time."""
        self.add(None)
        with self._watch.paused():
            yield

    def add(self, step: Dispatched | None) -> None:
        previous, self._unread = self._unread, step
        if previous is None:
            return
        self._read(previous)
        number = previous.position.step
        if step is None or number == 1 or number % self._experiment.log_every == 0:
            self._write_training_line(previous)

    def add_validation(self, validation: Validation, position: Position) -> None:
        scores, loss = validation.scores, validation.loss
        finite_loss = loss if math.isfinite(loss) else None
        line = self._stamp(position) | {"val_loss": finite_loss} | scores.figures
        if validation.matches is not None:
            line["instability"] = record_matches(self._run, position.step, validation.matches)
        self._run.log(line)
        figures = (f"{name} {100 * (scores[name] or 0):.1f}" for name in ("AP", "AP50"))
        note(f"{position.seconds:5.0f} s  {self.status}  val_loss {loss:.3f}  {'  '.join(figures)}")

    def _read(self, step: Dispatched) -> None:
        values, applied = parallel.one_copy(step.report)
        before, self._last_read = self._last_read, self._watch.seconds
        if before is not None:  # the first step is mostly compilation
            self._step_seconds.append(self._last_read - before)
            self._data_seconds.append(step.data_seconds)
        self._skipped_in_a_row = 0 if applied else self._skipped_in_a_row + 1
        if applied:
            self._since_last_line.append(values)
            return
        self._skipped += 1
        if self._skipped_in_a_row >= _MAX_SKIPS_IN_A_ROW:
            images = some_of(self._records[index].file_name for index in step.indices)
            raise DivergenceError(
                f"A cost, loss or gradient was not finite in {self._skipped_in_a_row} steps in a "
                f"row, up to step {step.position.step} on {images}. "
                "Lower optimizer.learning_rate, and check any custom terms."
            )

    def _write_training_line(self, step: Dispatched) -> None:
        rows = self._since_last_line
        means = {name: float(np.mean([row[name] for row in rows])) for name in (rows or [{}])[0]}
        extras = {"learning_rate": step.learning_rate, "skipped": self._skipped}
        if self._step_seconds:
            extras["step_seconds"] = round(float(np.mean(self._step_seconds)), 6)
            extras["data_seconds"] = round(float(np.mean(self._data_seconds)), 6)
        self._run.log(self._stamp(step.position) | means | extras)
        self.status = f"step {step.position.step}  loss {means.get('loss', math.nan):.3f}"
        if self._skipped:
            self.status += f"  ({self._skipped} non-finite steps skipped)"
        self._since_last_line, self._skipped = [], 0
        self._step_seconds, self._data_seconds = [], []

    def _stamp(self, position: Position) -> dict[str, Any]:
        epoch = position.step * self._experiment.batch_size / len(self._records)
        return {
            "step": position.step,
            "epoch": round(epoch, 4),
            "progress": position.progress,
            "seconds": round(position.seconds, 2),
        }
