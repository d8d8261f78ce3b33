"""Runs that differ only in their seed, and which runs may be compared at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxdet.errors import UserError, some_of
from jaxdet.studies import labels
from jaxdet.studies.comparing.curves import MeanCurve, mean_curve
from jaxdet.studies.comparing.histories import History
from jaxdet.studies.records import Status

# Settings of a model that leave the meaning of its loss alone. Any other may change it.
_BESIDE_THE_LOSS = {"backbone", "decode", "dropout", "heads", "hidden", "width", "matcher", "costs"}


@dataclass(frozen=True, eq=False)
class Group:
    """`runs` has one for each seed, and `repeats` any more of the same seeds."""

    label: str
    settings: labels.Settings
    runs: list[History]
    repeats: list[History]

    @cached_property
    def finished(self) -> list[History]:
        return [run for run in self.runs if run.status is Status.FINISHED]

    @property
    def hardware(self) -> set[str]:
        return {run.hardware for run in self.finished}

    @property
    def loss_function(self) -> str:
        """Equal for groups whose losses measure the same thing."""
        model = _without(self.settings["model"], _BESIDE_THE_LOSS)
        criterion = _without(model["with"].get("criterion"), _BESIDE_THE_LOSS)
        return labels.canonical([_without(model, {"criterion"}), criterion])

    def values(self, metric: str) -> list[list[float]]:
        """Each finished seed's values in order, or nothing if any lacks them."""
        curves = [run.curves[metric] for run in self.finished if metric in run.curves]
        return [c.values.tolist() for c in curves] if len(curves) == len(self.finished) else []

    def final(self, metric: str) -> list[float]:
        return [own[-1] for own in self.values(metric)]

    def curve(self, metric: str) -> MeanCurve | None:
        """The mean over finished seeds. With none, the one that came furthest."""
        runs = self.finished or [max(self.runs, key=lambda run: run.step)]
        curves = [run.curves[metric] for run in runs if metric in run.curves]
        return mean_curve(curves) if curves else None


def make_groups(histories: Sequence[History]) -> list[Group]:
    runs = [run for run in histories if run.settings]
    by_split = all("splits" in run.data for run in runs)

    def fingerprint(run: History, split: str) -> str:
        """Some runs record only that of the whole dataset."""
        return run.data["splits"][split] if by_split else run.data["fingerprint"]

    _refuse_other_protocols(runs)
    _refuse_other_data(labels.grouped(runs, lambda run: fingerprint(run, "val")))
    data_names: dict[str, str] = {}

    def settings(run: History) -> labels.Settings:
        # The same data may be reached by another path.
        digest = fingerprint(run, "train")
        data = data_names.setdefault(digest, f"{labels.brief(run.settings['data'])}#{digest[:6]}")
        ignored = ("seed", "log_every")
        return {k: v for k, v in run.settings.items() if k not in ignored} | {"data": data}

    members = labels.grouped(runs, lambda run: labels.canonical(settings(run)))
    shared = [settings(own[0]) for own in members]
    given = [next((run.trial.label for run in own if run.trial.label), "") for own in members]
    derived = labels.tell_apart([""] * len(members), shared)
    names = [
        first or second or labels.brief(own["model"])
        for first, second, own in zip(given, derived, shared, strict=True)
    ]
    return list(map(_group, labels.tell_apart(names, shared), shared, members, strict=True))


def _group(label: str, settings: labels.Settings, runs: list[History]) -> Group:
    by_seed = labels.grouped(runs, lambda run: run.settings["seed"])
    furthest = [max(own, key=lambda r: (r.status is Status.FINISHED, r.step)) for own in by_seed]
    repeats = [
        run for own, kept in zip(by_seed, furthest, strict=True) for run in own if run is not kept
    ]
    return Group(label, settings, furthest, repeats)


def _refuse_other_protocols(runs: Sequence[History]) -> None:
    by_protocol = labels.grouped(runs, lambda run: run.protocol)
    if len(by_protocol) > 1:
        found = some_of(f"{own[0].path} by '{own[0].protocol}'" for own in by_protocol)
        raise UserError(
            "These runs were scored by different protocols, so their APs cannot be ranked: "
            f"{found}. Compare the runs of each protocol on their own."
        )


def _refuse_other_data(by_data: Sequence[Sequence[History]]) -> None:
    if len(by_data) > 1:
        found = some_of(f"{own[0].path} on {own[0].settings['data']}" for own in by_data)
        raise UserError(
            f"These runs were scored on different data, so their APs cannot be ranked: {found}. "
            "The validation images or their annotations differ. Compare each set on its own."
        )


def _without(part: Any, settings: set[str]) -> Any:
    if not isinstance(part, dict):
        return part
    return part | {"with": {k: v for k, v in part["with"].items() if k not in settings}}
