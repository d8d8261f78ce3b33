"""Trials chosen by Optuna. Its journal holds the choices, and the run folders the results."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, distribution_to_json
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from jaxdet.config import require
from jaxdet.errors import UserError
from jaxdet.studies.declaring import Search
from jaxdet.studies.records import Status
from jaxdet.studies.sweeps.folder import SweepFolder
from jaxdet.studies.sweeps.sources import Pruned
from jaxdet.studies.sweeps.trials import Planner, Trial, word_for
from jaxdet.terminal import note

_JOURNAL, _STUDY = "optuna.journal", "search"
_SAMPLER = partial(optuna.samplers.TPESampler, n_startup_trials=5)
# Warm-up hides which learning rate is best, so no run is judged in its first third.
_PRUNER = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=33)


class Searched:
    def __init__(self, search: Search, planner: Planner, folder: SweepFolder) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._search, self._planner, self._folder = search, planner, folder
        space = {path: each for path, each in search.space.items() if not planner.overrules(path)}
        self._choices = {path: _choices(path, each) for path, each in space.items()}
        self._distributions: dict[str, Any] = {
            path: CategoricalDistribution(list(choices)) if choices else space[path]
            for path, choices in self._choices.items()
        }
        self._planned: dict[int, Trial] = {}

    def known(self) -> list[Trial]:
        if not (self._folder.path / _JOURNAL).exists():
            return []
        return list({trial.name: trial for trial in self._placed()}.values())

    def examples(self) -> list[Trial]:
        """Each choice and each end of a range, with the other settings at their first."""
        ends = {
            path: list(self._choices[path]) or [each.low, each.high]
            for path, each in self._distributions.items()
        }
        first = {path: values[0] for path, values in ends.items()}
        others = [first | {path: value} for path, values in ends.items() for value in values[1:]]
        return [self._trial(params, 0) for params in (first, *others)]

    def offer(self) -> Iterator[Trial]:
        offered = 0
        while True:
            with self._folder.lock("search"):
                self._tell_what_ended()
                trials = self._placed()
                if len(trials) == offered:
                    if len(self._drawn()) >= self._search.trials:
                        return
                    self._ask()
            yield from trials[offered:]
            offered = len(trials)

    def observe(self, trial: Trial, progress: float, ap: float) -> None:
        with self._folder.lock("search"):
            if self._study.trials[trial.order].state.is_finished():
                return
            study_id = self._storage.get_study_id_from_name(_STUDY)
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, trial.order)
            self._storage.set_trial_intermediate_value(trial_id, round(100 * progress), ap)
            if progress < 1 and self._study.pruner.prune(
                self._study, self._storage.get_trial(trial_id)
            ):
                raise Pruned

    @cached_property
    def _storage(self) -> JournalStorage:
        # Optuna's own lock outlives a killed worker by half a minute.
        lock: Any = self._folder.lock("journal")
        return JournalStorage(JournalFileBackend(str(self._folder.path / _JOURNAL), lock))

    @cached_property
    def _study(self) -> optuna.Study:
        study = optuna.create_study(
            storage=self._storage,
            study_name=_STUDY,
            direction="maximize",
            pruner=self._search.pruner or _PRUNER,
            load_if_exists=True,
        )
        space = {path: distribution_to_json(each) for path, each in self._distributions.items()}
        if "space" not in study.user_attrs:
            study.set_user_attr("space", space)
        require(
            study.user_attrs["space"] == space,
            f"{self._folder.path} holds a search of another space. Choose another --out.",
        )
        return study

    def _drawn(self) -> list[FrozenTrial]:
        """Leaves out any that a kill cut off halfway through its drawing."""
        return [t for t in self._study.get_trials(deepcopy=False) if "valid" in t.user_attrs]

    def _placed(self) -> list[Trial]:
        for drawn in self._drawn():
            if drawn.user_attrs["valid"] and drawn.number not in self._planned:
                self._planned[drawn.number] = self._trial(drawn.params, drawn.number)
        return self._folder.place(list(self._planned.values()))

    def _ask(self) -> None:
        # Seeded by the trial, so that no worker, and no restart, repeats another's draws.
        self._study.sampler = (self._search.sampler or _SAMPLER)(seed=len(self._study.trials))
        drawn = self._study.ask(self._distributions)
        try:
            self._trial(drawn.params, drawn.number)
        except UserError as error:
            note(f"Skipping {drawn.params}, which make no experiment: {error}")
            drawn.set_user_attr("valid", False)
            self._study.tell(drawn, state=TrialState.FAIL)
        else:
            drawn.set_user_attr("valid", True)

    def _tell_what_ended(self) -> None:
        """A failed trial stays open, because the next command tries it again."""
        running = {t.number for t in self._study.get_trials(False, [TrialState.RUNNING])}
        for trial in (trial for trial in self._placed() if trial.order in running):
            status = self._folder.record(trial).status
            if status is Status.PRUNED:
                self._study.tell(trial.order, state=TrialState.PRUNED)
            elif status is Status.DIVERGED:
                self._study.tell(trial.order, 0.0)
            elif status is Status.FINISHED:
                lines = self._folder.run(trial).metrics()
                self._study.tell(trial.order, max(line.get("AP") or 0.0 for line in lines))

    def _trial(self, params: dict[str, Any], number: int) -> Trial:
        entry = {path: self._choices[path].get(value, value) for path, value in params.items()}
        return self._planner.trial(entry, number)


def _choices(path: str, values: Any) -> dict[str, Any]:
    """A list's values under names that Optuna can store. A range has none."""
    if isinstance(values, BaseDistribution) and not isinstance(values, CategoricalDistribution):
        return {}
    listed = getattr(values, "choices", values)
    require(
        isinstance(listed, Sequence) and not isinstance(listed, str) and bool(listed),
        f"Search: give '{path}' an Optuna distribution or a list of choices, not {values!r:.60}.",
    )
    return {f"{index}: {word_for(value)}": value for index, value in enumerate(listed)}
