"""How far a run has come, and when it stops to be saved or evaluated.

A clock reads no time itself. All processes tell theirs the leader's, and so decide alike.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from jaxdet.training.experiment import Experiment

_EVALUATIONS = 5
_MIN_STEPS_BETWEEN_EVALUATIONS = 100
_MAX_SHARE_FOR_A_PAUSE = 0.15  # of the time left
_CLOSING_SECONDS = 5.0  # for the last checkpoint and pictures, and for Python to exit


class Position(NamedTuple):
    """Where a run stands. `seconds` is wall time, summed over the commands that worked on it."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0


class Due(NamedTuple):
    evaluation: bool
    checkpoint: bool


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


class Clock(ABC):
    def __init__(self, evaluations: int, checkpoints: int, start: Position) -> None:
        self._evaluations, self._checkpoints = evaluations, checkpoints
        self.step, self.progress, self.seconds = start
        self._pause = 0.0

    @property
    def position(self) -> Position:
        return Position(self.step, self.progress, self.seconds)

    @abstractmethod
    def progress_before(self, step: float) -> float:
        """The share of the run that is done when a coming step begins, as far as it is known."""

    @abstractmethod
    def tick(self) -> Due:
        """Counts a step."""

    def set_time(self, seconds: float, step_seconds: float) -> None:
        self.seconds = seconds

    def evaluated(self, seconds: float, compiling: float = 0.0) -> None:
        """Ends the pause that began when the time was last set. `compiling` will not recur."""
        self._pause, self.seconds = seconds - self.seconds - compiling, seconds


def make_clock(experiment: Experiment, images: int, start: Position) -> Clock:
    evaluations = experiment.evaluations or _EVALUATIONS * (experiment.patience or 0)
    if experiment.minutes:
        # An earlier evaluation shows how much time the last one needs.
        evaluations = max(2, evaluations or _EVALUATIONS)
        return TimeClock(60 * experiment.minutes, evaluations, experiment.checkpoints, start)
    steps = experiment.steps or math.ceil((experiment.epochs or 0) * images / experiment.batch_size)
    usual = min(_EVALUATIONS, math.ceil(steps / _MIN_STEPS_BETWEEN_EVALUATIONS))
    return StepClock(steps, evaluations or usual, experiment.checkpoints, start)


class StepClock(Clock):
    def __init__(self, steps: int, evaluations: int, checkpoints: int, start: Position) -> None:
        super().__init__(evaluations, checkpoints, start._replace(progress=start.step / steps))
        self._steps = steps

    def progress_before(self, step: float) -> float:
        return step / self._steps

    def tick(self) -> Due:
        self.step += 1
        self.progress = self.step / self._steps
        counts = self._evaluations, self._checkpoints
        return Due(*(self.step * count % self._steps < count for count in counts))


class TimeClock(Clock):
    """Spreads the schedule over the time that is left once the pauses to come are set aside."""

    def __init__(self, budget: float, evaluations: int, checkpoints: int, start: Position) -> None:
        super().__init__(evaluations, checkpoints, start)
        self._budget, self._steps_left, self._step_seconds = budget, math.inf, 0.0
        self._can_pause = True

    def progress_before(self, step: float) -> float:
        steps, left = step - self.step, self._steps_left
        return 1 if steps >= left else self.progress + (1 - self.progress) * steps / left

    def tick(self) -> Due:
        before, self.progress = self.progress, self.progress_before(self.step + 1)
        self.step, self._steps_left = self.step + 1, self._steps_left - 1
        evaluation, checkpoint = (
            int(self.progress * count) > int(before * count)
            for count in (self._evaluations, self._checkpoints)
        )
        return Due(self.progress == 1 or (evaluation and self._can_pause), checkpoint)

    def set_time(self, seconds: float, step_seconds: float) -> None:
        super().set_time(seconds, step_seconds)
        left = self._budget - seconds - _CLOSING_SECONDS
        self._can_pause = self._pause <= _MAX_SHARE_FOR_A_PAUSE * left
        pauses = self._evaluations - int(self.progress * self._evaluations)
        to_train = left - self._pause * (pauses if self._can_pause else 1)
        self._step_seconds = step_seconds
        self._steps_left = max(1, to_train // step_seconds) if step_seconds else math.inf

    def evaluated(self, seconds: float, compiling: float = 0.0) -> None:
        super().evaluated(seconds, compiling)
        self.set_time(seconds, self._step_seconds)
