"""Signals, full disks and full memory."""

import errno
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from jaxdet.errors import ResourceError
from jaxdet.run_folder import Run
from jaxdet.training.job import Job

_ECHO_SECONDS = 1.0  # a launcher may pass on a Ctrl-C that this process has already heard
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Interrupts(ExitStack):
    """Once it listens, SIGTERM and Ctrl-C are only noted. A second Ctrl-C acts at once."""

    received = 0
    _heard_at = 0.0

    def listen(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                before = signal.signal(number, self._hear)
                self.callback(signal.signal, number, signal.SIG_DFL if before is None else before)

    def _hear(self, number: int, _: Any) -> None:
        if not self.received:
            self.received, self._heard_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._heard_at > _ECHO_SECONDS:
            raise KeyboardInterrupt


def obey(number: int) -> NoReturn:
    """Ends the program as that signal would have."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def shortages_explained(job: Job, run: Run) -> Iterator[None]:
    """safetensors and XLA wrap the system's errors in their own, so only the text tells."""
    try:
        yield
    except Exception as error:
        text = str(error)
        if cause := next((c for c in map(os.strerror, _NO_ROOM) if c in text), None):
            raise ResourceError(
                f"{run.path}: {cause}. The checkpoints there are whole. "
                "Make room, then repeat the command to resume."
            ) from error
        if isinstance(error, MemoryError) or _is_out_of_memory(text):
            raise ResourceError(_memory_advice(job, text)) from error
        raise


def _is_out_of_memory(text: str) -> bool:
    return "RESOURCE_EXHAUSTED" in text or "out of memory" in text.lower()


def _memory_advice(job: Job, cause: str) -> str:
    devices, execution = job.programs.devices, job.programs.execution
    shares = len(devices) * devices.processes * execution.accumulate
    images, (height, width) = (
        job.experiment.batch_size // shares,
        job.samples("train").largest_canvas,
    )
    remedies = [
        f"accumulate={execution.accumulate * images}" * (images > 1),
        "remat=true" * (not execution.remat),
        "precision=bfloat16" * (execution.precision != "bfloat16" and devices.platform != "cpu"),
    ]
    keeping = ", ".join(filter(None, remedies))
    return (
        f"Out of memory, with {images} of {height} x {width} px images at once on each device "
        f"({cause.partition(chr(10))[0][:200] or 'on the host'}).\n"
        + f"These need less, and can resume this run: {keeping}. " * bool(keeping)
        + "A new run can also have a smaller batch_size or image_size, or more optimizer.frozen."
    )
