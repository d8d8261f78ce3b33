"""The processes that train one run together, and what they tell each other.

Every process makes the same calls in the same order. Values are dicts and lists of plain values
and NumPy arrays.
"""

import importlib.util
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax.serialization import msgpack_restore, msgpack_serialize
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather

from jaxdet import runtime
from jaxdet.config import require
from jaxdet.errors import UserError
from jaxdet.terminal import console

# Each launcher's variables for the number of processes, and for this one's place among them.
_LAUNCHERS = {
    "JAX_NUM_PROCESSES": "JAX_PROCESS_ID",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}
_LARGEST_PIECE = 2**26


@dataclass(frozen=True)
class Hosts:
    """The default is a process on its own."""

    index: int = 0
    count: int = 1

    @property
    def is_leader(self) -> bool:
        return self.index == 0

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, in order."""
        if self.count == 1:
            return [value]
        packed = msgpack_serialize(value)
        lengths = process_allgather(np.int32(len(packed))).tolist()
        rows = process_allgather(_padded(packed, max(lengths)))
        return [_restored(row.tobytes()[:n]) for row, n in zip(rows, lengths, strict=True)]

    def from_leader[T](self, compute: Callable[[], T]) -> T:
        """Only the leader computes. All receive its result, or raise its `UserError`."""
        if self.count == 1:
            return compute()
        try:
            packed = msgpack_serialize({"result": compute()}) if self.is_leader else b""
        except UserError as error:
            packed = msgpack_serialize({"error": str(error)})
        length, received = self.gather(len(packed))[0], bytearray()
        while (done := len(received)) < length:
            size = min(length - done, _LARGEST_PIECE)
            piece = broadcast_one_to_all(_padded(packed[done : done + size], size))
            received += piece.tobytes()[:size]
        message = _restored(received)
        require("error" not in message, message.get("error"))
        return message["result"]


def join() -> Hosts:
    """This process's place among those that its launcher started. Only the leader prints notes."""
    runtime.configure()  # before JAX starts its threads
    connect()
    hosts = Hosts(jax.process_index(), jax.process_count())
    console.quiet |= not hosts.is_leader
    return hosts


def connect() -> bool:
    """Whether there may be other processes. This must come before JAX's first computation."""
    if not jax.distributed.is_initialized():
        variable = next((name for name in _LAUNCHERS if name in os.environ), None)
        if variable and _number(variable) > 1:
            _connect_launched(variable)
        elif variable != "JAX_NUM_PROCESSES" and importlib.util.find_spec("libtpu"):
            with suppress(ValueError, RuntimeError):  # not Cloud TPU, or JAX is already in use
                _connect()
    return jax.distributed.is_initialized()


def _connect_launched(variable: str) -> None:
    count, address = _number(variable), os.environ.get("JAX_COORDINATOR_ADDRESS", "")
    is_loopback = address.startswith(("localhost:", "127.", "[::1]:"))
    try:
        _connect(
            num_processes=count,
            process_id=_number(_LAUNCHERS[variable]),
            coordinator_bind_address=address if is_loopback else None,
        )
    except (ValueError, IndexError, RuntimeError) as error:
        raise UserError(
            f"{variable} is {count}, but the processes cannot connect: {error}\n"
            "Set JAX_COORDINATOR_ADDRESS to the first one's HOST:PORT, and train before any other "
            "use of JAX. For processes that each train a run alone, set JAX_NUM_PROCESSES=1."
        ) from None


def _connect(**settings: Any) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.distributed.initialize(**settings)


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    require(text.strip().isdecimal(), f"Set {variable} to a whole number, not '{text}'.")
    return int(text)


def _padded(packed: bytes, length: int) -> np.ndarray:
    """To a power of two, since each length is compiled."""
    return np.frombuffer(packed.ljust(max(256, 1 << (length - 1).bit_length()), b"\0"), np.int32)


def _restored(packed: bytes | bytearray) -> Any:
    return msgpack_restore(packed)  # type: ignore[arg-type]
