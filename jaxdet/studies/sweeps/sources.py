"""Where a worker gets its trials."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from jaxdet.studies.sweeps.trials import Trial


class Pruned(Exception):
    """Stops a trial that is not worth finishing."""


class Source(Protocol):
    def known(self) -> list[Trial]:
        """The trials so far, without making any."""

    def examples(self) -> list[Trial]:
        """Stand-ins, to check, for the trials that are not known yet."""

    def offer(self) -> Iterable[Trial]:
        """The known trials, then new ones for as long as the worker asks."""

    def observe(self, trial: Trial, progress: float, ap: float) -> None:
        """Hears each evaluation, and may raise `Pruned`."""


@dataclass(frozen=True)
class Listed:
    trials: list[Trial]

    def known(self) -> list[Trial]:
        return self.trials

    def examples(self) -> list[Trial]:
        return []

    def offer(self) -> Iterable[Trial]:
        return self.trials

    def observe(self, trial: Trial, progress: float, ap: float) -> None:
        pass
