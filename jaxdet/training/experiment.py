"""Everything that decides a training run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxdet import config
from jaxdet.config import part, require
from jaxdet.data import RandomFlip, Sizing, Transform
from jaxdet.detector import Detector
from jaxdet.training.optimizer import AdamW, Optimizer

LENGTHS = ("steps", "epochs", "minutes")
_COUNTS = ("batch_size", "steps", "evaluations", "log_every")


@part
@dataclass(frozen=True)
class Experiment:
    """`docs/experiments.md` describes each setting."""

    model: Detector
    data: str | None = None
    weights: str | None = None
    image_size: int = 320
    short_side: int | None = None
    augment: tuple[Transform, ...] = (RandomFlip(),)
    optimizer: Optimizer = AdamW()
    batch_size: int = 16
    steps: int | None = None
    epochs: float | None = None
    minutes: float | None = None
    seed: int = 0
    evaluations: int | None = None
    log_every: int = 10

    def __post_init__(self) -> None:
        require(isinstance(self.model, Detector), "An experiment's model must be a Detector.")
        lengths = [name for name in LENGTHS if getattr(self, name) is not None]
        require(
            len(lengths) == 1, f"Set one of steps, epochs and minutes, not {lengths or 'none'}."
        )
        config.require_positive(self, *_COUNTS, *LENGTHS)
        Sizing(self.image_size, self.short_side)  # checks both
        require(0 <= self.seed < 2**31, f"seed must be from 0 to 2**31 - 1, not {self.seed}.")
        for path, value in config.scalars(self).items():
            require(value >= 0, f"{path} must not be negative, and is {value}.")

    @property
    def sizing(self) -> Sizing:
        return Sizing(self.image_size, self.short_side)

    def override(self, changes: Mapping[str, Any] | None = None, /, **more: Any) -> "Experiment":
        """A copy with new values at dotted paths. A new length replaces the old, in any unit."""
        changes = {**(changes or {}), **more}
        if changes.keys() & LENGTHS:
            changes = dict.fromkeys(LENGTHS) | changes
        require("model.num_classes" not in changes, "model.num_classes follows from the data.")
        return config.override(self, changes)
