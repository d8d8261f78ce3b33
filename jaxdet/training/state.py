"""What training carries from step to step."""

from typing import Any, NamedTuple

import jax
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from jaxdet.structures import STATISTICS, Variables
from jaxdet.training.optimizer import Optimizer

# A checkpoint's items: the `variables` to use, the `optimizer`'s arrays and, where the former are
# a moving average, the `live` weights.
Stored = dict[str, Any]


class Weights(NamedTuple):
    """What a step changes: the trainable parameters, by path, and BatchNorm's statistics."""

    params: dict[str, Array]
    statistics: Variables


class State(NamedTuple):
    """No gradient is computed for `frozen` parameters."""

    live: Weights
    average: Weights | None
    frozen: dict[str, Array]
    other_collections: Variables
    optimizer: optax.OptState

    @classmethod
    def create(cls, variables: Variables, optimizer: Optimizer, averaged: bool = False) -> State:
        return cls.restore({"variables": variables}, optimizer, averaged)

    @classmethod
    def restore(cls, stored: Stored, optimizer: Optimizer, averaged: bool) -> State:
        """On the host. What is not stored starts afresh."""
        others = dict(stored["variables"])
        frozen = flatten_dict(others.pop("params"), sep="/")
        paths = optimizer.trainable(frozen)
        used = Weights({path: frozen.pop(path) for path in paths}, others.pop(STATISTICS, {}))
        live = used
        if "live" in stored:
            params = flatten_dict(stored["live"]["params"], sep="/")
            live = Weights(params, stored["live"].get(STATISTICS, {}))
        moments = optimizer.initial_state(live.params)
        if "optimizer" in stored:
            moments = jax.tree.map_with_path(lambda at, _: stored["optimizer"][_key(at)], moments)
        return cls(live, used if averaged else None, frozen, others, moments)

    @property
    def stored(self) -> Stored:
        moments = {_key(at): leaf for at, leaf in jax.tree.leaves_with_path(self.optimizer)}
        live = _collections(self.live) if self.average else {}
        items = {"variables": self.variables, "optimizer": moments, "live": live}
        return {name: item for name, item in items.items() if item}

    @property
    def variables(self) -> Variables:
        """Those to evaluate and to use: the moving average, if there is one."""
        return self.variables_with(self.average or self.live)

    def variables_with(self, weights: Weights) -> Variables:
        whole = weights._replace(params=weights.params | self.frozen)
        return _collections(whole) | self.other_collections


def _collections(weights: Weights) -> Variables:
    statistics = {STATISTICS: weights.statistics} if weights.statistics else {}
    return {"params": unflatten_dict(weights.params, sep="/")} | statistics


def _key(path: Any) -> str:
    return jax.tree_util.keystr(path[1:], simple=True, separator="-").replace("/", "-")
