"""What an experiment file's `sweep` is made of."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jaxdet.config import require
from jaxdet.config.tree import is_record

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.pruners import BasePruner
    from optuna.samplers import BaseSampler

MAX_TRIALS = 10_000
# Overrides by dotted path. `experiment` replaces the whole experiment, and `name` the label.
Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Search:
    """Lets Optuna choose `trials` entries, to maximise the best validation AP.

    `space` gives each path an Optuna distribution or a list of choices. `sampler` makes a sampler
    from a seed. The `pruner` counts its steps in percent of a run.
    """

    space: Mapping[str, BaseDistribution | Sequence[Any]]
    trials: int
    sampler: Callable[..., BaseSampler] | None = None
    pruner: BasePruner | None = None

    def __post_init__(self) -> None:
        require(bool(self.space), "A search needs at least one setting in its space.")
        require_size(self.trials)


def grid(axes: Mapping[str, Iterable[Any]] | None = None, /, **more: Iterable[Any]) -> list[Entry]:
    """Every combination of the values given for each path. The last path varies fastest."""
    values = {path: _values(path, axis) for path, axis in {**(axes or {}), **more}.items()}
    require_size(math.prod(map(len, values.values())))
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def over_seeds(entries: Iterable[Any], seeds: int | Iterable[int]) -> list[Entry]:
    """Each entry with each of these seeds, or with that many from 0."""
    repeats = grid(seed=range(seeds) if isinstance(seeds, int) else seeds)
    listed = as_entries(entries)
    require_size(len(listed) * len(repeats))
    return [{**entry, **seed} for entry in listed for seed in repeats]


def as_entries(declared: Any) -> list[Entry]:
    """An experiment or a recipe in the list stands for an entry that swaps it in."""
    require(
        isinstance(declared, Iterable) and not isinstance(declared, str | Mapping),
        f"`sweep` must be a list of overrides or a Search, not a {type(declared).__name__}. "
        "For every combination of some values, write `sweep = grid({...})`.",
    )
    listed = list(itertools.islice(declared, MAX_TRIALS + 1))
    require_size(len(listed))
    for number, entry in enumerate(listed, 1):
        is_recipe = isinstance(entry, str) or callable(entry) or is_record(entry)
        require(
            is_recipe or (isinstance(entry, Mapping) and all(isinstance(k, str) for k in entry)),
            f"Entry {number} of the sweep is {entry!r:.60}. Write a dict, as in {{'seed': 1}}.",
        )
    return [entry if isinstance(entry, Mapping) else {"experiment": entry} for entry in listed]


def require_size(trials: int) -> None:
    require(
        isinstance(trials, int) and 0 < trials <= MAX_TRIALS,
        f"A sweep takes from 1 to {MAX_TRIALS} trials, not {trials}.",
    )


def _values(path: str, axis: Iterable[Any]) -> list[Any]:
    require(
        isinstance(axis, Iterable) and not isinstance(axis, str),
        f"grid: give '{path}' a list of values, not {axis!r:.60}.",
    )
    return list(itertools.islice(axis, MAX_TRIALS + 1))
