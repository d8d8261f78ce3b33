"""A schedule is any function from the run's progress, 0 to 1, to a factor on the learning rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from jaxdet.config import part

Schedule = Callable[[float], float]


@part
@dataclass(frozen=True)
class Cosine:
    warmup: float = 0.05

    def __call__(self, progress: float) -> float:
        return _warmed(progress, self.warmup) * (1 + math.cos(math.pi * progress)) / 2


@part
@dataclass(frozen=True)
class LinearDecay:
    warmup: float = 0.03

    def __call__(self, progress: float) -> float:
        return _warmed(progress, self.warmup) * (1 - progress)


@part
@dataclass(frozen=True)
class StepDecay:
    drops: tuple[float, ...] = (2 / 3,)
    factor: float = 0.1
    warmup: float = 0.0

    def __call__(self, progress: float) -> float:
        return _warmed(progress, self.warmup) * self.factor ** sum(
            progress >= d for d in self.drops
        )


@part
@dataclass(frozen=True)
class ConstantWarmup:
    """Another schedule, multiplied by `factor` at the start of the run."""

    then: Schedule = StepDecay()
    warmup: float = 0.01
    factor: float = 1 / 3

    def __call__(self, progress: float) -> float:
        return self.then(progress) * (self.factor if progress < self.warmup else 1)


def _warmed(progress: float, warmup: float) -> float:
    return progress / warmup if progress < warmup else 1.0
