"""From a sweep's entries to whole experiments."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from jaxdet import config
from jaxdet.api.experiments import load_experiment
from jaxdet.api.training import Trainer
from jaxdet.config import Structure, require
from jaxdet.errors import UserError
from jaxdet.run_folder import LENGTHS
from jaxdet.studies import labels
from jaxdet.studies.declaring import Entry
from jaxdet.terminal import note
from jaxdet.training import Experiment


@dataclass(frozen=True)
class Trial:
    """`label` and `settings` leave out the seed. `name` is that of its folder, once it has one."""

    experiment: Experiment
    settings: labels.Settings
    label: str
    order: int
    name: str = ""

    @cached_property
    def identity(self) -> str:
        described = labels.canonical([self.settings, self.experiment.seed])
        return hashlib.sha256(described.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Planner:
    """`overrides` apply to every trial, and win where an entry has the same path."""

    base: Experiment
    overrides: Mapping[str, Any]
    trainer: Trainer

    def overrules(self, path: str) -> bool:
        return bool(self.overrides.keys() & (LENGTHS if path in LENGTHS else [path]))

    def trial(self, entry: Entry, order: int) -> Trial:
        changes = {path: value for path, value in entry.items() if not self.overrules(path)}
        name, swap = changes.pop("name", None), changes.pop("experiment", None)
        start = self.base if swap is None else load_experiment(swap() if callable(swap) else swap)
        start = replace(start, data=start.data or self.base.data)
        experiment, data = self.trainer.prepare(start.override(changes | dict(self.overrides)))
        # The same data may be reached by another path.
        settings = config.describe(experiment)["with"] | {"data": [*data.fingerprints.values()]}
        del settings["seed"]
        return Trial(experiment, settings, str(name or _label(swap, changes)), order)

    def trials(self, entries: Sequence[Entry]) -> list[Trial]:
        """One for each different experiment among the entries."""
        distinct: dict[str, Trial] = {}
        for order, entry in enumerate(entries):
            try:
                trial = self.trial(entry, order)
            except UserError as error:
                raise UserError(f"Entry {order + 1} of the sweep: {error}") from None
            first = distinct.setdefault(trial.identity, trial)
            require(
                Structure.of(first.experiment) == Structure.of(trial.experiment)
                or first.experiment.data != trial.experiment.data,
                f"Entries {first.order + 1} and {order + 1} of the sweep have functions that a run "
                "folder cannot tell apart. Give each its own name, or its values by `partial`.",
            )
        if repeats := len(entries) - len(distinct):
            note(f"{repeats} of {len(entries)} entries repeat another, and are trained only once.")
        trials = list(distinct.values())
        apart = labels.tell_apart([t.label for t in trials], [t.settings for t in trials])
        return [replace(trial, label=label) for trial, label in zip(trials, apart, strict=True)]


def word_for(value: Any) -> str:
    return labels.brief(config.describe(value))


def _label(swap: Any, changes: Entry) -> str:
    recipe = "" if swap is None else word_for(getattr(swap, "model", swap))
    pieces = (labels.setting(path, word_for(v)) for path, v in changes.items() if path != "seed")
    return labels.join([recipe, *pieces])
