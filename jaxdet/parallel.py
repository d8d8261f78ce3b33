"""Data parallelism. This is the only module that knows `jax.pmap`; one device takes the same path.

Everything that a mapped function takes or returns has a leading axis of this process's devices.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int

from jaxdet import machine

AXIS = "devices"


@dataclass(frozen=True)
class Devices:
    """This process's devices. They work with as many on each of the other `processes`."""

    members: tuple[Any, ...]
    processes: int = 1

    @classmethod
    def all(cls) -> Devices:
        return cls(tuple(jax.local_devices()))

    @classmethod
    def sharing(cls, images: int, processes: int = 1) -> Devices:
        """As many devices as can take equal shares of the images."""
        own, available = images // processes, cls.all().members
        count = max(n for n in range(1, len(available) + 1) if own % n == 0)
        return cls(available[:count], processes)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def platform(self) -> str:
        return self.members[0].platform

    @property
    def alone(self) -> Devices:
        return Devices(self.members)

    def describe(self) -> str:
        if self.platform != "cpu":
            return f"{len(self) * self.processes} x {self.members[0].device_kind}"
        return f"{self.processes} x " * (self.processes > 1) + f"{machine.cores()}-core CPU"

    def map[T](self, function: Callable[..., T], donate: tuple[int, ...] = ()) -> Callable[..., T]:
        everyones = [d for p in range(self.processes) for d in jax.local_devices(p)[: len(self)]]
        devices = self.members if self.processes == 1 else everyones
        return jax.pmap(function, AXIS, devices=devices, donate_argnums=donate)

    def split[T](self, batch: T) -> T:
        return jax.tree.map(lambda rows: rows.reshape(len(self), -1, *rows.shape[1:]), batch)

    def repeat[T](self, tree: T) -> T:
        """The same values for each device, still on the host."""
        return jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], len(self), axis=0), tree)

    def send[T](self, shards: T) -> T:
        """Starts moving each device's part to it."""
        mesh = jax.sharding.Mesh(np.array(self.members), (AXIS,))
        return jax.device_put(shards, jax.NamedSharding(mesh, jax.P(AXIS)))

    def replicate[T](self, tree: T) -> T:
        """The same values on each device."""
        return jax.tree.map(lambda leaf: self.send(self.repeat(leaf)), tree)


def one_copy[T](replicated: T) -> T:
    """On the host, and safe from a later donation."""
    first = jax.tree.map(lambda leaf: leaf.addressable_data(0), replicated)
    if jax.default_backend() != "cpu":  # where this would pin the buffers, and prevent donation
        jax.copy_to_host_async(first)
    return jax.tree.map(lambda leaf: np.array(leaf)[0, ...], first)


def join[T](shards: T) -> T:
    """Undoes `split`, on the host."""
    return jax.tree.map(lambda leaf: np.asarray(leaf).reshape(-1, *leaf.shape[2:]), shards)


def total[T](tree: T) -> T:
    """Inside a mapped function, the sum over the devices of all processes."""
    return jax.lax.psum(tree, AXIS)


def mean[T](tree: T) -> T:
    return jax.lax.pmean(tree, AXIS)


def device_index() -> Int[Array, ""]:
    return jax.lax.axis_index(AXIS)
