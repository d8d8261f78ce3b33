"""Optimisers and their parameter groups.

Parameters are chosen by shell-style patterns over paths such as `backbone/stem/kernel`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

import jax
import optax

from jaxdet.config import part, require, scalar
from jaxdet.errors import some_of
from jaxdet.training.schedules import Cosine, Schedule


@part
@dataclass(frozen=True)
class Group:
    """Parameters with their own factors on the learning rate and the weight decay."""

    name: str
    patterns: tuple[str, ...]
    rate: float = scalar(1.0)
    decay: float = scalar(1.0)


class Optimizer(ABC):
    """A parameter belongs to the first group that matches it. A `clip_norm` of 0 clips nothing."""

    learning_rate: float
    weight_decay: float
    clip_norm: float
    schedule: Schedule
    groups: tuple[Group, ...]
    frozen: tuple[str, ...]

    @abstractmethod
    def directions(self) -> list[optax.GradientTransformation]:
        """From gradients to the steps that a learning rate of 1 would subtract."""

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

        def descend(directions: dict, _: dict) -> dict:
            rate = self.learning_rate * factor
            return {path: -rate * self._group(path).rate * d for path, d in directions.items()}

        limit = jax.numpy.where(self.clip_norm > 0, self.clip_norm, math.inf)
        return optax.chain(
            optax.clip_by_global_norm(limit), *self.directions(), optax.stateless(descend)
        )

    def _decay(self) -> optax.GradientTransformation:
        def add(directions: dict, params: dict) -> dict:
            return {
                path: direction + self.weight_decay * self._group(path).decay * params[path]
                for path, direction in directions.items()
            }

        return optax.stateless(add)

    def _group(self, path: str) -> Group:
        return next((g for g in self.groups if _matches(path, g.patterns)), Group("", ()))


@part
@dataclass(frozen=True)
class AdamW(Optimizer):
    learning_rate: float = scalar(1e-4)
    weight_decay: float = scalar(1e-4)
    clip_norm: float = scalar(0.1)
    betas: tuple[float, ...] = (0.9, 0.999)
    schedule: Schedule = Cosine()
    groups: tuple[Group, ...] = ()
    frozen: tuple[str, ...] = ()

    def directions(self) -> list[optax.GradientTransformation]:
        return [optax.scale_by_adam(*self.betas), self._decay()]


@part
@dataclass(frozen=True)
class Sgd(Optimizer):
    """As in PyTorch, weight decay joins the gradient before the momentum."""

    learning_rate: float = scalar(0.01)
    weight_decay: float = scalar(1e-4)
    clip_norm: float = scalar(0.0)
    momentum: float = scalar(0.9)
    schedule: Schedule = Cosine()
    groups: tuple[Group, ...] = ()
    frozen: tuple[str, ...] = ()

    def directions(self) -> list[optax.GradientTransformation]:
        return [self._decay(), optax.trace(self.momentum)]


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
