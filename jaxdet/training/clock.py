"""How far a run has come, and when it stops to be evaluated."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from jaxdet.training.experiment import Experiment

_EVALUATIONS = 5
_MIN_STEPS_BETWEEN_EVALUATIONS = 100
_MAX_SHARE_FOR_A_PAUSE = 0.15  # of the time left
_CLOSING_SECONDS = 5.0  # for the pictures, and for Python to exit


class Position(NamedTuple):
    """Where a run stands. `seconds` is wall time, summed over the commands that worked on it."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0


@dataclass
class Stopwatch:
    """Wall time since `origin`, a `time.monotonic()`."""

    origin: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.origin

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = self.seconds
        yield
        self.origin += self.seconds - before


class Clock(Protocol):
    @property
    def position(self) -> Position: ...

    @property
    def schedule_progress(self) -> float:
        """The progress at the middle of the coming step."""

    def progress_before(self, step: int) -> float:
        """The share of the run that is done when a coming step begins, as far as it is known."""

    def tick(self) -> bool:
        """Counts a step, and says whether an evaluation is due."""

    def evaluated(self) -> None:
        """Marks the end of the pause that an evaluation and its checkpoint took."""


def make_clock(experiment: Experiment, images: int, start: Position, command: Stopwatch) -> Clock:
    watch = Stopwatch(command.origin - start.seconds)
    if experiment.minutes:
        # An earlier evaluation shows how much time the last one needs.
        evaluations = max(2, experiment.evaluations or _EVALUATIONS)
        return TimeClock(60 * experiment.minutes, evaluations, start, watch)
    steps = experiment.steps or math.ceil((experiment.epochs or 0) * images / experiment.batch_size)
    evaluations = min(_EVALUATIONS, math.ceil(steps / _MIN_STEPS_BETWEEN_EVALUATIONS))
    return StepClock(steps, experiment.evaluations or evaluations, start.step, watch)


class StepClock:
    def __init__(self, steps: int, evaluations: int, step: int, watch: Stopwatch) -> None:
        self._steps, self._evaluations, self._step, self._watch = steps, evaluations, step, watch

    @property
    def position(self) -> Position:
        return Position(self._step, self._step / self._steps, self._watch.seconds)

    @property
    def schedule_progress(self) -> float:
        return (self._step + 0.5) / self._steps

    def progress_before(self, step: int) -> float:
        return step / self._steps

    def tick(self) -> bool:
        self._step += 1
        return self._step * self._evaluations % self._steps < self._evaluations

    def evaluated(self) -> None:
        pass


class TimeClock:
    """Spreads the schedule over the time that is left once the pauses to come are set aside."""

    def __init__(self, budget: float, evaluations: int, start: Position, watch: Stopwatch) -> None:
        self._budget, self._evaluations, self._watch = budget, evaluations, watch
        self._step, self._progress = start.step, start.progress
        self._last_tick: float | None = None  # the first step is mostly compilation
        self._pause = self._stride = 0.0

    @property
    def position(self) -> Position:
        return Position(self._step, self._progress, self._watch.seconds)

    @property
    def schedule_progress(self) -> float:
        return min(self._progress + self._stride / 2, 1)

    def progress_before(self, step: int) -> float:
        return self._progress + (step - self._step) * self._stride

    def tick(self) -> bool:
        now = self._watch.seconds
        spent, self._last_tick = now - (self._last_tick or now), now
        # Two steps' worth: the one still running on the device, and the one that ends the run.
        left = self._budget - now - _CLOSING_SECONDS - 2 * spent
        before = int(self._progress * self._evaluations)
        affordable = self._pause <= _MAX_SHARE_FOR_A_PAUSE * left
        to_train = left - self._pause * (self._evaluations - before if affordable else 1)
        self._stride = (1 - self._progress) * spent / (spent + to_train) if to_train > 0 else 1
        self._progress = min(self._progress + self._stride, 1)
        self._step += 1
        return self._progress == 1 or (
            affordable and int(self._progress * self._evaluations) > before
        )

    def evaluated(self) -> None:
        now = self._watch.seconds
        self._pause, self._last_tick = now - (self._last_tick or now), now
