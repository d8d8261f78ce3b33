"""Everything that decides a training run."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jaxdet import config
from jaxdet.config import part, require
from jaxdet.data import Dataset, RandomFlip, Sequences, Sizing, Transform
from jaxdet.data.loader import Loader
from jaxdet.data.readers import as_sequences
from jaxdet.data.samples import Samples
from jaxdet.detector import Detector
from jaxdet.training.optimizer import AdamW, Optimizer

LENGTHS = ("steps", "epochs", "minutes")
_COUNTS = ("batch_size", "steps", "evaluations", "log_every")


@part
@dataclass(frozen=True)
class Experiment:
    """`docs/experiments.md` describes each setting."""

    model: Detector
    data: str | Dataset | Sequences | None = None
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
    repeat_threshold: float | None = config.optional()

    def __post_init__(self) -> None:
        require(isinstance(self.model, Detector), "An experiment's model must be a Detector.")
        object.__setattr__(self, "data", _as_setting(self.data))
        threshold = self.repeat_threshold
        require(
            0 < (1 if threshold is None else threshold) <= 1,
            f"repeat_threshold is a share of the images, not {threshold}.",
        )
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

    def loader(self, samples: Samples, progress: Callable[[int], float] = lambda step: 0) -> Loader:
        return Loader(
            samples, self.augment, self.batch_size, self.seed, self.repeat_threshold, progress
        )

    def override(self, changes: Mapping[str, Any] | None = None, /, **more: Any) -> "Experiment":
        """A copy with new values at dotted paths. A new length replaces the old, in any unit."""
        changes = {**(changes or {}), **more}
        if "data" in changes:
            changes["data"] = _as_setting(changes["data"])
        if changes.keys() & LENGTHS:
            changes = dict.fromkeys(LENGTHS) | changes
        require("model.num_classes" not in changes, "model.num_classes follows from the data.")
        return config.override(self, changes)


def _as_setting(data: Any) -> Any:
    is_named = data is None or isinstance(data, str | os.PathLike | Dataset)
    return data if is_named else as_sequences(data)
