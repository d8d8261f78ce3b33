"""Optimisers and their parameter groups.

Parameters are chosen by shell-style patterns over paths such as `backbone/stem/kernel`.
"""

import inspect
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from jaxdet.config import optional, part, require, scalar
from jaxdet.errors import some_of
from jaxdet.training.schedules import Cosine, Schedule

Scalar = Float[Array, ""] | float


@part
@dataclass(frozen=True)
class Group:
    """Parameters with their own factors on the learning rate and the weight decay."""

    name: str
    patterns: tuple[str, ...]
    rate: float = scalar(1.0)
    decay: float = scalar(1.0)


class Optimizer(ABC):
    """A parameter belongs to the first group that matches it. A `clip_norm` of 0 clips nothing.

    With `layer_decay`, each block of the backbone learns at that share of the next one's rate.
    """

    learning_rate: float
    weight_decay: float
    clip_norm: float
    schedule: Schedule
    groups: tuple[Group, ...]
    frozen: tuple[str, ...]
    layer_decay: float | None = None

    @abstractmethod
    def descent(self, rate: Scalar) -> list[optax.GradientTransformation]:
        """From clipped gradients to updates, but for each parameter's own factor on the rate."""

    def initial_state(self, params: dict[str, Any]) -> optax.OptState:
        shapes = jax.eval_shape(lambda params: self.transformation().init(params), params)
        return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)

    def trainable(self, paths: Collection[str]) -> list[str]:
        """The paths that are not frozen. A pattern that matches nothing is taken for a typo."""
        modules = some_of(dict.fromkeys("/".join(path.split("/")[:2]) for path in paths), 40)
        for pattern in [*self.frozen, *(p for group in self.groups for p in group.patterns)]:
            matched = any(fnmatchcase(path, pattern) for path in paths)
            require(
                matched, f"optimizer: '{pattern}' matches no parameter. Paths begin: {modules}."
            )
        has_blocks = self.layer_decay is None or bool(_depths(paths))
        require(has_blocks, "optimizer.layer_decay needs a model with a `backbone`.")
        trainable = [path for path in paths if not _matches(path, self.frozen)]
        require(bool(trainable), "optimizer.frozen leaves nothing to train. Freeze less.")
        return trainable

    def transformation(self, factor: Scalar = 1.0) -> optax.GradientTransformation:
        """Acts on a flat dict of parameters. `factor` is the schedule's value."""

        def by_parameter(updates: dict, _: dict) -> dict:
            depths = {} if self.layer_decay is None else _depths(updates)
            decays = {path: self.layer_decay**depth for path, depth in depths.items()}  # type: ignore[operator]
            return {p: self._group(p).rate * decays.get(p, 1) * u for p, u in updates.items()}

        limit = jax.numpy.where(self.clip_norm > 0, self.clip_norm, math.inf)
        descent = self.descent(self.learning_rate * factor)
        return optax.chain(
            optax.clip_by_global_norm(limit), *descent, optax.stateless(by_parameter)
        )

    def _decay(self, scale: Scalar) -> optax.GradientTransformation:
        def add(updates: dict, params: dict) -> dict:
            return {
                path: update + scale * self.weight_decay * self._group(path).decay * params[path]
                for path, update in updates.items()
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
    layer_decay: float | None = optional(scalar=True)

    def descent(self, rate: Scalar) -> list[optax.GradientTransformation]:
        return [optax.scale_by_adam(*self.betas), self._decay(1), optax.scale(-rate)]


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
    layer_decay: float | None = optional(scalar=True)

    def descent(self, rate: Scalar) -> list[optax.GradientTransformation]:
        return [self._decay(1), optax.trace(self.momentum), optax.scale(-rate)]


@part
@dataclass(frozen=True)
class Optax(Optimizer):
    """Any function from a learning rate to an Optax optimiser, such as `optax.lion`.

    `weight_decay` is decoupled, as in AdamW, and adds to any that the function applies itself.
    """

    method: Callable[..., optax.GradientTransformationExtraArgs] = optax.adam
    learning_rate: float = scalar(1e-4)
    weight_decay: float = scalar(0.0)
    clip_norm: float = scalar(0.1)
    schedule: Schedule = Cosine()
    groups: tuple[Group, ...] = ()
    frozen: tuple[str, ...] = ()
    layer_decay: float | None = optional(scalar=True)

    def __post_init__(self) -> None:
        require(callable(self.method), "Give Optax a function, as `optax.lion`, not its result.")

    def descent(self, rate: Scalar) -> list[optax.GradientTransformation]:
        return [_with_plain_state(self.method(rate)), self._decay(-rate)]

    def initial_state(self, params: dict[str, Any]) -> optax.OptState:
        return jax.device_get(jax.jit(lambda params: self.transformation().init(params))(params))


# As parts, they have names on the command line, and a run outlives changes to their source.
for _name, _function in inspect.getmembers(optax, inspect.isfunction):
    if (
        _function.__module__.endswith(".alias")
        and "learning_rate" in inspect.signature(_function).parameters
    ):
        part(_function)


def _with_plain_state(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Keeps any random key in the state as its numbers, which can be copied and stored."""

    def is_key(leaf: Any) -> bool:
        return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)

    def plain(state: optax.OptState) -> optax.OptState:
        arrays = jax.tree.map(jax.numpy.asarray, state)
        return jax.tree.map(lambda x: jax.random.key_data(x) if is_key(x) else x, arrays)

    def typed(x: jax.Array, like: jax.Array) -> jax.Array:
        return jax.random.wrap_key_data(x, impl=jax.random.key_impl(like)) if is_key(like) else x

    def update(gradients: Any, state: optax.OptState, params: Any = None) -> tuple:
        state = jax.tree.map(typed, state, inner.init(params))
        updates, state = inner.update(gradients, state, params)
        return updates, plain(state)

    return optax.GradientTransformation(lambda params: plain(inner.init(params)), update)


def _depths(paths: Collection[str]) -> dict[str, int]:
    """How many blocks each of the backbone's parameters is from the head.

    Blocks are in the order of the numbers in their names, after those with none, such as a stem.
    """
    places = {
        path: tuple(map(int, re.findall(r"\d+", path.split("/")[1])))
        for path in paths
        if path.startswith("backbone/")
    }
    order = sorted(set(places.values()), reverse=True)
    return {path: order.index(place) + 1 for path, place in places.items()}


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
