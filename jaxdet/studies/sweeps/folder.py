"""A sweep's folder, which workers share: one run folder and one lock for each trial."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from jaxdet import config
from jaxdet.config import require
from jaxdet.errors import UserError, some_of
from jaxdet.run_folder import TRIAL_FILE, Run
from jaxdet.studies import labels
from jaxdet.studies.records import FORMAT, TrialRecord, read_record
from jaxdet.studies.sweeps.trials import Trial

_UNSAFE_IN_A_NAME = re.compile(r"[^\w.,=+-]+|^[.-]")
_MAX_LABEL_BYTES = 150


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def run(self, trial: Trial) -> Run:
        return Run(self.path / trial.name)

    def place(self, trials: Sequence[Trial]) -> list[Trial]:
        """Names the trials. One that has a folder keeps it, however the sweep has changed."""
        require(
            not (self.path.is_file() or Run(self.path).manifest_file.exists()),
            f"{self.path} is a file or a single run. Choose another --out for the sweep.",
        )
        stored = {r.identity: f.name for f in self.path.glob("*") if (r := read_record(f))}
        names = {t.identity: stored[t.identity] for t in trials if t.identity in stored}
        taken = {name.casefold() for name in names.values()}
        for trial in trials:
            if trial.identity not in names:
                name = _folder_name(trial)
                name += f"-{trial.identity[:6]}" * (name.casefold() in taken)
                self._refuse_to_overwrite(replace(trial, name=name))
                names[trial.identity] = name
                taken.add(name.casefold())
        return [replace(trial, name=names[trial.identity]) for trial in trials]

    def record(self, trial: Trial) -> TrialRecord:
        stored = read_record(self.path / trial.name)
        if stored and stored.identity == trial.identity:
            return stored
        return TrialRecord(trial.identity, trial.label, trial.order)

    def update(self, trial: Trial, **changes: Any) -> None:
        """Only for the worker that holds the trial."""
        self._refuse_to_overwrite(trial)
        record = replace(self.record(trial), time=time.time(), **changes)
        draft = self.own_file(f"{trial.name}.draft")
        draft.write_text(json.dumps({"format": FORMAT} | asdict(record), indent=1) + "\n")
        (self.path / trial.name).mkdir(exist_ok=True)
        draft.replace(self.path / trial.name / TRIAL_FILE)

    @contextmanager
    def hold(self, trial: Trial) -> Iterator[bool]:
        """False if another worker has the trial. The system frees the locks of one that dies."""
        try:
            lock = self.lock(trial.name).acquire(timeout=0)
        except filelock.Timeout:
            lock = None
        if lock is None:
            yield False
            return
        with lock:
            yield True

    def lock(self, name: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self.own_file(f"{name}.lock"))

    def own_file(self, name: str) -> Path:
        try:
            (self.path / ".sweep").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror}. Choose another --out.") from None
        return self.path / ".sweep" / name

    def _refuse_to_overwrite(self, trial: Trial) -> None:
        run = self.run(trial)
        occupied = run.path.is_file() or any(run.path.glob("*"))
        stored = read_record(run.path)
        require(bool(stored) or not occupied, f"{run.path} is no trial. Choose another --out.")
        if stored and stored.identity != trial.identity and run.has_results:
            old, new = run.manifest["experiment"], config.describe(trial.experiment)
            raise UserError(
                f"{run.path} holds a different experiment: "
                f"{some_of(config.differences(old, new)) or 'its data has changed'}. "
                "Choose another --out, or move that folder away."
            )


def _folder_name(trial: Trial) -> str:
    safe = _UNSAFE_IN_A_NAME.sub("_", trial.label.replace(", ", ","))
    label = safe.encode()[:_MAX_LABEL_BYTES].decode(errors="ignore")
    return labels.join([label, f"seed={trial.experiment.seed}"]).replace(", ", ",")
