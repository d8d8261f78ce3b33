"""The optimiser, its parameter groups, and learning-rate schedules.

Parameters are chosen by shell-style patterns over paths such as `backbone/stem/kernel`.
A schedule is any function from the run's progress, 0 to 1, to a factor on the learning rate.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

import jax
import optax

from jaxdet.config import part, require, scalar
from jaxdet.errors import some_of

Schedule = Callable[[float], float]


@part
@dataclass(frozen=True)
class Cosine:
    warmup: float = 0.05

    def __call__(self, progress: float) -> float:
        return _warmed(progress, self.warmup) * (1 + math.cos(math.pi * progress)) / 2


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


def _warmed(progress: float, warmup: float) -> float:
    return progress / warmup if progress < warmup else 1.0


@part
@dataclass(frozen=True)
class Group:
    """Parameters with their own factors on the learning rate and the weight decay."""

    name: str
    patterns: tuple[str, ...]
    rate: float = scalar(1.0)
    decay: float = scalar(1.0)


@part
@dataclass(frozen=True)
class AdamW:
    """A parameter belongs to the first group that matches it. A `clip_norm` of 0 clips nothing."""

    learning_rate: float = scalar(1e-4)
    weight_decay: float = scalar(1e-4)
    clip_norm: float = scalar(0.1)
    betas: tuple[float, ...] = (0.9, 0.999)
    schedule: Schedule = Cosine()
    groups: tuple[Group, ...] = ()
    frozen: tuple[str, ...] = ()

    def trainable(self, paths: Collection[str]) -> list[str]:
        """The paths that are not frozen. A pattern that matches nothing is taken for a typo."""
        modules = some_of(dict.fromkeys("/".join(path.split("/")[:2]) for path in paths), 40)
        for pattern in [*self.frozen, *(p for group in self.groups for p in group.patterns)]:
            matched = any(fnmatchcase(path, pattern) for path in paths)
            require(
                matched, f"optimizer: '{pattern}' matches no parameter. Paths begin: {modules}."
            )
        trainable = [path for path in paths if not _matches(path, self.frozen)]
        require(bool(trainable), "optimizer.frozen leaves nothing to train. Freeze less.")
        return trainable

    def transformation(self, factor: jax.typing.ArrayLike = 1.0) -> optax.GradientTransformation:
        """Acts on a flat dict of parameters. `factor` is the schedule's value."""

        def descend(directions: dict, params: dict) -> dict:
            updates = {}
            for path, direction in directions.items():
                group = next((g for g in self.groups if _matches(path, g.patterns)), Group("", ()))
                decay = self.weight_decay * group.decay * params[path]
                updates[path] = -(self.learning_rate * group.rate * factor) * (direction + decay)
            return updates

        limit = jax.numpy.where(self.clip_norm > 0, self.clip_norm, math.inf)
        return optax.chain(
            optax.clip_by_global_norm(limit),
            optax.scale_by_adam(*self.betas),
            optax.stateless(descend),
        )


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
