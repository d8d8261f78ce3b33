"""A profiler trace of a few steps."""

import math
from contextlib import ExitStack
from pathlib import Path

import jax

from jaxdet.terminal import note


class Tracer(ExitStack):
    """A process with no `folder` only counts along, so that it pauses where the leader does."""

    def __init__(self, folder: Path | None, steps: int | None) -> None:
        super().__init__()
        self._folder, self._steps, self.steps_left = folder, steps, math.inf

    def start(self) -> None:
        self.steps_left = self._steps or math.inf
        if self._steps and self._folder:
            self.callback(note, f"The profiler's trace is under {self._folder}/plugins/profile.")
            self.enter_context(jax.profiler.trace(self._folder, create_perfetto_trace=True))

    def count(self, steps: int) -> None:
        self.steps_left -= steps
        if not self.steps_left:
            self.steps_left = math.inf
            self.close()
