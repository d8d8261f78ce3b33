"""The steps since the last training line. A checkpoint holds them, so a resumed log is the same."""

import math
from dataclasses import dataclass, field
from typing import Any

from jaxdet.errors import DivergenceError, some_of
from jaxdet.training.step import Report

_MAX_SKIPS_IN_A_ROW = 10
_NAMED_IMAGES = 16


@dataclass
class Tally:
    sums: dict[str, float] = field(default_factory=dict)
    applied: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    skipped_images: list[str] = field(default_factory=list)  # of the last skipped step
    timed: int = 0
    step_seconds: float = 0.0
    data_seconds: float = 0.0
    compile_seconds: float = 0.0

    @property
    def has_diverged(self) -> bool:
        return self.skipped_in_a_row >= _MAX_SKIPS_IN_A_ROW

    def add(self, report: Report) -> None:
        self.sums = {n: self.sums.get(n, 0) + float(x) for n, x in report.values.items()}
        self.applied, self.skipped_in_a_row = self.applied + 1, 0

    def skip(self, images: list[str]) -> None:
        self.skipped, self.skipped_in_a_row = self.skipped + 1, self.skipped_in_a_row + 1
        self.skipped_images = images

    def add_time(self, steps: int, seconds: float, data_seconds: float) -> None:
        self.timed += steps
        self.step_seconds += seconds
        self.data_seconds += data_seconds

    def figures(self, batch_size: int) -> dict[str, Any]:
        means = {n: x / self.applied if math.isfinite(x) else None for n, x in self.sums.items()}
        figures: dict[str, Any] = means | {"skipped": self.skipped}
        if self.skipped:
            figures["skipped_images"] = self.skipped_images
        if self.timed:
            figures["step_seconds"] = round(self.step_seconds / self.timed, 6)
            figures["data_seconds"] = round(self.data_seconds / self.timed, 6)
            figures["images_per_second"] = round(batch_size * self.timed / self.step_seconds, 3)
        if self.compile_seconds:
            figures["compile_seconds"] = round(self.compile_seconds, 3)
        return figures

    def emptied(self) -> Tally:
        return Tally(skipped_in_a_row=self.skipped_in_a_row)

    def divergence(self, step: int) -> DivergenceError:
        return DivergenceError(
            f"A cost, loss or gradient was not finite in {self.skipped_in_a_row} steps in a row, "
            f"up to step {step} on {some_of(self.skipped_images, _NAMED_IMAGES)}. "
            "Lower optimizer.learning_rate, and check any custom terms."
        )
