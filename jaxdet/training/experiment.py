"""Everything that decides a training run."""

import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jaxdet import config, precision
from jaxdet.config import part, require
from jaxdet.data import Dataset, RandomFlip, Sequences, Sizing, Transform
from jaxdet.data.loader import Loader
from jaxdet.data.readers import as_sequences
from jaxdet.data.record import Record
from jaxdet.data.samples import Samples
from jaxdet.detector import Detector
from jaxdet.run_folder import LENGTHS, Run
from jaxdet.training import adapting
from jaxdet.training.optimizer import AdamW, Optimizer

Logger = Callable[[Run, dict[str, Any]], Any]  # hears each line of `metrics.jsonl`

_POSITIVE = (
    *LENGTHS,
    *("batch_size", "accumulate", "echo", "compute", "evaluations", "patience", "log_every"),
    *("checkpoints", "checkpoint_minutes", "profile"),
)
_NO_OPTIMIZER = (
    "An experiment's optimizer is AdamW, Sgd, or one of Optax's by its function, as in "
    "`Optax(optax.lion, learning_rate=1e-4)`."
)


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
    precision: str = config.optional(precision.AUTO)
    accumulate: int = config.optional(1)
    remat: bool = config.optional(False)
    ema: float | None = config.optional()
    patience: int | None = config.optional()
    echo: int = config.optional(1)
    rules: tuple[adapting.Rule, ...] = config.optional(())
    compute: float | None = config.optional()
    overridden: tuple[str, ...] = config.unstored(())  # which rules leave alone
    checkpoints: int = config.unstored(10)
    checkpoint_minutes: float = config.unstored(10.0)
    loggers: tuple[Logger, ...] = config.unstored(())
    profile: int | None = config.unstored(None)

    def __post_init__(self) -> None:
        require(isinstance(self.model, Detector), "An experiment's model must be a Detector.")
        require(isinstance(self.optimizer, Optimizer), _NO_OPTIMIZER)
        require(
            isinstance(self.loggers, tuple | list) and all(map(callable, self.loggers)),
            "loggers is a tuple of functions, each of a run and a line.",
        )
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
        config.require_positive(self, *_POSITIVE)
        precision.check(self.precision)
        require(
            self.batch_size % self.accumulate == 0,
            f"accumulate ({self.accumulate}) must divide batch_size ({self.batch_size}).",
        )
        require(
            self.ema is None or 0 < self.ema < 1, f"ema is a decay such as 0.999, not {self.ema}."
        )
        require(
            (self.patience or 0) < (self.evaluations or math.inf),
            f"patience ({self.patience}) cannot run out in {self.evaluations} evaluations.",
        )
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

    def check_parameters(self, variables: Collection[str]) -> None:
        """Raises unless the optimiser's patterns, and `echo`, fit a model with these paths."""
        paths = [path.partition("/")[2] for path in variables if path.startswith("params/")]
        frozen = set(paths) - set(self.optimizer.trainable(paths))
        backbone = {path for path in paths if path.startswith("backbone/")}
        require(
            self.echo == 1 or (bool(backbone) and backbone <= frozen),
            f"echo={self.echo} reuses the features of a `backbone` that does not train. "
            "Set optimizer.frozen='backbone/*', or echo=1.",
        )

    def adapted(self, records: Sequence[Record]) -> Experiment:
        """With what its rules choose for these training images, in place of the rules."""
        if not self.rules:
            return self
        compute = self.compute or adapting.compute_in(self.minutes)
        plan = replace(self, rules=(), overridden=(), compute=compute)
        for rule in self.rules:
            chosen = rule(plan, records)
            taken = [p for p in chosen if any(adapting.overlaps(p, o) for o in self.overridden)]
            plan = plan.override({path: chosen[path] for path in chosen if path not in taken})
        return plan

    def override(self, changes: Mapping[str, Any] | None = None, /, **more: Any) -> Experiment:
        """A copy with new values at dotted paths. A new length replaces the old, in any unit.

        Where there are `weights`, a backbone of another architecture brings its published ones.
        """
        changes = {**(changes or {}), **more}
        if "data" in changes:
            changes["data"] = _as_setting(changes["data"])
        if changes.keys() & LENGTHS:
            changes = dict.fromkeys(LENGTHS) | changes
        require(not isinstance(changes.get("optimizer"), tuple), _NO_OPTIMIZER)
        require("model.num_classes" not in changes, "model.num_classes follows from the data.")
        changed = config.override(self, changes)
        if changed.rules:
            changed = replace(changed, overridden=(*self.overridden, *changes))
        if self.weights and "model.backbone" in changes and "weights" not in changes:
            old, new = (_published_weights(own.model) for own in (self, changed))
            return replace(changed, weights=new) if new not in (None, old) else changed
        return changed


def _published_weights(model: Any) -> str | None:
    return getattr(getattr(model, "backbone", None), "published_weights", None)


def _as_setting(data: Any) -> Any:
    is_named = data is None or isinstance(data, str | os.PathLike | Dataset)
    return data if is_named else as_sequences(data)
