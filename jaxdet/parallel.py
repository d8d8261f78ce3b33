"""Data parallelism. This is the only module that knows `jax.pmap`; one device takes the same path.

Everything that a mapped function takes or returns has a leading device axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Int

from jaxdet import machine

T = TypeVar("T")

_AXIS = "devices"


@dataclass(frozen=True)
class Devices:
    members: tuple[Any, ...]

    @classmethod
    def all(cls) -> "Devices":
        return cls(tuple(jax.local_devices()))

    @classmethod
    def sharing(cls, batch_size: int) -> "Devices":
        """As many devices as can take equal shares of a batch."""
        available = cls.all().members
        return cls(available[: max(n for n in range(1, len(available) + 1) if batch_size % n == 0)])

    def __len__(self) -> int:
        return len(self.members)

    @property
    def platform(self) -> str:
        return self.members[0].platform

    def describe(self) -> str:
        if self.platform != "cpu":
            return f"{len(self)} x {self.members[0].device_kind}"
        return f"{machine.cores()}-core CPU"

    def map(self, function: Callable[..., T], donate: tuple[int, ...] = ()) -> Callable[..., T]:
        return jax.pmap(function, _AXIS, devices=self.members, donate_argnums=donate)

    def split(self, batch: T) -> T:
        return jax.tree.map(lambda rows: rows.reshape(len(self), -1, *rows.shape[1:]), batch)

    def repeat(self, tree: T) -> T:
        """The same values for each device, still on the host."""
        return jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], len(self), axis=0), tree)

    def replicate(self, tree: T) -> T:
        """The same values on each device."""
        mesh = jax.sharding.Mesh(np.array(self.members), (_AXIS,))
        return jax.device_put(self.repeat(tree), jax.NamedSharding(mesh, jax.P(_AXIS)))


def one_copy(replicated: T) -> T:
    return jax.tree.map(lambda leaf: np.array(leaf.addressable_data(0))[0, ...], replicated)


def join(shards: T) -> T:
    """Undoes `split`, on the host."""
    return jax.tree.map(lambda leaf: np.asarray(leaf).reshape(-1, *leaf.shape[2:]), shards)


def total(tree: T) -> T:
    """Inside a mapped function, the sum over devices."""
    return jax.lax.psum(tree, _AXIS)


def device_index() -> Int[Array, ""]:
    return jax.lax.axis_index(_AXIS)
