"""Running a sweep: plan it, check it, then work on it."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxdet.api.experiments import ExperimentLike, load_study
from jaxdet.api.training import Trainer
from jaxdet.config import require
from jaxdet.errors import UserError
from jaxdet.run_folder import Run
from jaxdet.studies.declaring import Search, as_entries
from jaxdet.studies.records import Status
from jaxdet.studies.sweeps.folder import SweepFolder
from jaxdet.studies.sweeps.sources import Listed, Source
from jaxdet.studies.sweeps.trials import Planner
from jaxdet.studies.sweeps.worker import Worker
from jaxdet.terminal import note


class Outcome(NamedTuple):
    name: str
    run: Run
    status: Status
    error: str


def sweep(
    experiment: ExperimentLike,
    out: str | os.PathLike[str],
    trials: Iterable[Any] | Search | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> list[Outcome]:
    """Trains each trial into a folder of its own under `out`, skipping what is done already.

    `trials` defaults to the `sweep` of the experiment file. `overrides` apply to all of them. Other
    processes may work on the same folder. A trial's failure is in its outcome, and is not raised.
    """
    started = time.time()
    base, declared = load_study(experiment)
    declared = declared if trials is None else trials
    require(
        declared is not None,
        "The experiment comes with no `sweep`. Define one beside it in a Python file, as in "
        "`sweep = [{'seed': seed} for seed in range(3)]`.",
    )
    folder, trainer = SweepFolder(Path(out).expanduser()), Trainer()
    source = _source(declared, Planner(base, overrides or {}, trainer), folder)
    worker = Worker(source, folder, trainer, started)
    for trial in [*filter(worker.is_due, source.known()), *source.examples()]:
        try:
            trainer.check(trial.experiment)
        except UserError as error:
            raise UserError(f"Trial {trial.name or trial.label}: {error}") from None
    if not dry_run:
        worker.work()
    records = [(trial, folder.record(trial)) for trial in source.known()]
    return [Outcome(t.name, folder.run(t), record.status, record.error) for t, record in records]


def _source(declared: Any, planner: Planner, folder: SweepFolder) -> Source:
    if not isinstance(declared, Search):
        return Listed(folder.place(planner.trials(as_entries(declared))))
    from jaxdet.studies.sweeps.searching import Searched  # Optuna is slow to import

    note(f"A search of {declared.trials} trials over {', '.join(declared.space)}.")
    return Searched(declared, planner, folder)
