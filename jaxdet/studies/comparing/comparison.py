"""Groups of runs, held against a baseline."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxdet.config import require
from jaxdet.errors import choices, some_of
from jaxdet.studies.comparing.groups import Group, make_groups
from jaxdet.studies.comparing.histories import History, read_history, run_folders
from jaxdet.studies.labels import brief

MAX_RUNS = 10_000
# Of the final AP of the baseline's weakest seed. On the plateau above it, noise decides.
_DEFAULT_TARGET = 0.9


@dataclass(frozen=True)
class Comparison:
    """`groups` are in the order given. `targets` are APs, in points, to time them to."""

    runs: list[History]
    groups: list[Group]
    baseline: Group | None
    targets: list[float]
    notes: list[str]

    @classmethod
    def of(
        cls, folders: Sequence[Path], baseline: str | None = None, reach: Iterable[float] = ()
    ) -> Comparison:
        targets = list(map(float, reach))
        for target in targets:
            require(
                1 <= target <= 100, f"Give an AP to reach in points, from 1 to 100, not {target}."
            )
        runs, notes = _read(folders)
        groups = make_groups(runs)
        chosen = _baseline([group for group in groups if group.final("AP")], baseline)
        if chosen and not targets:
            usual = math.floor(10 * _DEFAULT_TARGET * min(chosen.final("AP"))) / 10
            targets = [usual] if usual else []
        if repeats := [run.path for group in groups for run in group.repeats]:
            notes.append(
                f"Repeats of another run's settings and seed count once: {some_of(repeats)}."
            )
        if groups:
            notes.append(_conditions([run for group in groups for run in group.runs]))
        return cls(runs, groups, chosen, targets, notes)

    @property
    def ranked(self) -> list[Group]:
        """The groups with a finished run, best final AP first."""
        scored = (group for group in self.groups if group.final("AP"))
        return sorted(scored, key=lambda group: -np.mean(group.final("AP")))


def _read(folders: Sequence[Path]) -> tuple[list[History], list[str]]:
    runs: dict[str, History] = {}
    empty = []
    for root in folders:
        require(root.exists(), f"{root}: no such folder. Give run folders, or folders of them.")
        found = list(run_folders(root))
        require(len(runs) + len(found) <= MAX_RUNS, f"Compare at most {MAX_RUNS} runs at once.")
        for run in sorted(map(read_history, found), key=lambda r: (_sweep_of(r), r.trial.order)):
            runs.setdefault(os.path.realpath(run.path), run)
        empty += [] if found else [root]
    require(bool(runs), f"Found no run in {some_of(empty)}. A run folder holds a run.json.")
    return list(runs.values()), [f"Found no run in {some_of(empty)}."] * bool(empty)


def _conditions(runs: Sequence[History]) -> str:
    data, hardware = brief(runs[0].settings["data"]), sorted({run.hardware for run in runs})
    return (
        f"Scored on the validation split of {data}, by the {runs[0].protocol.upper()} protocol. "
        f"Trained on: {some_of(hardware)}."
        + " Times on different hardware say nothing of speed."
        * (len(hardware) > 1)
    )


def _sweep_of(run: History) -> Path:
    return run.path.parent


def _baseline(groups: Sequence[Group], wanted: str | None) -> Group | None:
    """By its label, one of its run folders, or a part of its label that no other has."""
    if wanted is None:
        return groups[0] if groups else None
    folder, text = os.path.realpath(wanted), wanted.casefold()
    found = (
        [group for group in groups if group.label.casefold() == text]
        or [g for g in groups if any(os.path.realpath(run.path) == folder for run in g.runs)]
        or [group for group in groups if text in group.label.casefold()]
    )
    require(
        len(found) == 1,
        f"The baseline '{wanted}' fits {len(found)} finished groups. "
        + choices(wanted, [group.label for group in found or groups]),
    )
    return found[0]
