"""One process's share of a sweep."""

import math
import tempfile
import time
import traceback
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from jaxdet.api.training import Trainer
from jaxdet.errors import DivergenceError, UserError
from jaxdet.run_folder import Run
from jaxdet.studies.records import Status
from jaxdet.studies.sweeps.folder import SweepFolder
from jaxdet.studies.sweeps.sources import Pruned, Source
from jaxdet.studies.sweeps.trials import Trial
from jaxdet.terminal import note
from jaxdet.training.clock import Stopwatch

# A trial that was cut off this often may be what kills its workers, so the others go first.
_SUSPECT_ATTEMPTS = 3


@dataclass(frozen=True)
class Worker:
    """`started` is a `time.time()`. Only trials that failed before it are tried again."""

    source: Source
    folder: SweepFolder
    trainer: Trainer
    started: float
    _ended: set[str] = field(default_factory=set)

    def is_due(self, trial: Trial) -> bool:
        record = self.folder.record(trial)
        failed_earlier = record.status is Status.FAILED and record.time < self.started
        return record.status.is_open or failed_earlier

    def work(self) -> None:
        """Until no trial is free. It starts over after each, as another worker may have died."""
        while self._take_one(_SUSPECT_ATTEMPTS) or self._take_one(math.inf):
            pass

    def _take_one(self, attempts_below: float) -> bool:
        for trial in self.source.offer():
            if trial.name in self._ended or not self.is_due(trial):
                self._ended.add(trial.name)
            elif self.folder.record(trial).attempts < attempts_below:
                with self.folder.hold(trial) as held:
                    # Another worker may have ended it since the first look.
                    if held and self.is_due(trial):
                        self._attempt(trial)
                        return True
        return False

    def _attempt(self, trial: Trial) -> None:
        note(f"\nTrial {trial.order + 1}: {trial.name}")
        update = partial(self.folder.update, trial)
        attempts = self.folder.record(trial).attempts + 1
        update(status=Status.UNFINISHED, attempts=attempts, error="", traceback="")
        try:
            self._train(trial)
        except Pruned:
            update(status=Status.PRUNED)
        except DivergenceError as error:
            update(status=Status.DIVERGED, error=str(error))
        except Exception as error:
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            update(status=Status.FAILED, error=f"{kind}{error}", traceback=traceback.format_exc())
        else:
            update(status=Status.FINISHED)
        record = self.folder.record(trial)
        note(f"{trial.name} {record.status}. {record.error}".strip())

    def _train(self, trial: Trial) -> None:
        if trial.experiment.minutes:
            # Otherwise the first of several timed trials would pay for all their compilation.
            note("Taking one step off the clock, to compile.")
            with tempfile.TemporaryDirectory() as scratch:
                brief = trial.experiment.override(steps=1, loggers=(), profile=None)
                self.trainer.train(brief, Run(Path(scratch)), Stopwatch(time.monotonic()))
        run, observe = self.folder.run(trial), partial(self.source.observe, trial)
        self.trainer.train(trial.experiment, run, Stopwatch(time.monotonic()), observe)
        # The trainer gives up only after many bad steps in a row, and a run may end before that.
        last = {key: value for line in run.metrics()[-2:] for key, value in line.items()}
        if last.get("skipped") and last["val_loss"] is None:
            raise DivergenceError(
                "The last steps and the validation loss were not finite. "
                "Lower optimizer.learning_rate, and check any custom terms."
            )
