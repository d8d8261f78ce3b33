"""The training loop, which serves every family.

Steps are queued in stretches, within which nothing waits for a device. Between stretches the
processes meet, take the leader's time, and so come to the same decisions.
"""

import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from jaxdet.structures import Images, Targets
from jaxdet.terminal import progress_bar
from jaxdet.training.clock import Clock, Due, Stopwatch
from jaxdet.training.faults import Interrupts
from jaxdet.training.job import Job
from jaxdet.training.profiling import Tracer
from jaxdet.training.recorder import Recorder
from jaxdet.training.resuming import Bookmark
from jaxdet.training.step import Scalars
from jaxdet.training.stepper import Stepper, Stretch
from jaxdet.training.tally import Tally
from jaxdet.training.validation import validate

_STRETCH_SECONDS = 3.0  # which bounds the wait for an answer to a signal
_TRUST = 10  # a pace is extrapolated this many times as far as it was measured


@dataclass
class Loop:
    """Only the leader has a `recorder`."""

    job: Job
    stepper: Stepper
    clock: Clock
    watch: Stopwatch
    recorder: Recorder | None
    tracer: Tracer
    interrupts: Interrupts
    _tally: Tally = field(default_factory=Tally)
    _lap: Stopwatch = field(default_factory=lambda: Stopwatch(time.monotonic()))
    _canvases: set[tuple[int, ...]] = field(default_factory=set)  # that validation has compiled
    _steps_taken: int = 0
    _step_seconds: float = math.inf
    _learning_rate: float = 0.0
    _status: str = ""

    def run(self, start: Bookmark) -> None:
        """Until the run is over, or is saved after a signal."""
        self._tally, saved_at = Tally(**start.tally or {}), start.seconds
        self._status = f"step {start.step}" if start.step else "compiling"
        self.clock.set_time(self.job.hosts.gather(self.watch.seconds)[0], 0)
        evaluation_due = start.awaits_evaluation
        longest = 60 * self.job.experiment.checkpoint_minutes
        with progress_bar() as bar:
            task = bar.add_task(self._status, total=1)
            while not (evaluation_due and self._evaluate()) and self.clock.progress < 1:
                evaluation_due, checkpoint_due = self._take_steps()
                is_interrupted = self._meet()
                self._log(evaluation_due)
                bar.update(task, description=self._status, completed=self.clock.progress)
                is_late = self.clock.seconds + _STRETCH_SECONDS > saved_at + longest
                if evaluation_due or checkpoint_due or is_interrupted or is_late:
                    self._save(evaluation_due)
                    saved_at = self.clock.seconds
                if is_interrupted:
                    return

    def _take_steps(self) -> Due:
        clock, optimizer = self.clock, self.job.experiment.optimizer
        trusted = _TRUST * self._steps_taken
        longest = min(_STRETCH_SECONDS // self._step_seconds, trusted, self.tracer.steps_left)
        for _ in range(max(1, int(longest))):
            factor = optimizer.schedule(clock.progress_before(clock.step + 0.5))
            self.stepper.start(clock.step, factor)
            if any(due := clock.tick()) or self._is_line_due:
                break
        self._learning_rate = float(optimizer.learning_rate * factor)
        self._count(self.stepper.finish())
        return due

    def _count(self, stretch: Stretch) -> None:
        seconds, steps = self._lap.seconds, len(stretch.steps)
        if not self._steps_taken:
            self._tally.compile_seconds += stretch.call_seconds
            self._step_seconds = seconds - stretch.call_seconds
            self.interrupts.listen()  # until now there was nothing to save
            self.tracer.start()
        else:
            self._tally.add_time(steps, seconds, stretch.data_seconds)
            self._step_seconds = seconds / steps
            self.tracer.count(steps)
        self._lap, self._steps_taken = Stopwatch(time.monotonic()), self._steps_taken + steps
        records = self.job.samples("train").records
        for report, indices in stretch.steps:
            if report.applied:
                self._tally.add(report)
            else:
                shares = self.job.hosts.gather([records[index].file_name for index in indices])
                self._tally.skip([name for share in shares for name in share])

    def _meet(self) -> bool:
        """Whether any process has had a signal."""
        own = [self.interrupts.received, self.watch.seconds, self._step_seconds]
        signals, seconds, step_seconds = zip(*self.job.hosts.gather(own), strict=True)
        self._step_seconds = step_seconds[0]
        self.clock.set_time(seconds[0], step_seconds[0])
        return any(signals)

    @property
    def _is_line_due(self) -> bool:
        return self.clock.step == 1 or self.clock.step % self.job.experiment.log_every == 0

    def _log(self, is_forced: bool) -> None:
        tally, step = self._tally, self.clock.step
        if not (is_forced or self._is_line_due or tally.has_diverged):
            return
        figures = tally.figures(self.job.experiment.batch_size)
        if self.recorder:
            self.recorder.log(self.clock.position, figures | {"learning_rate": self._learning_rate})
        if tally.has_diverged:
            raise tally.divergence(step)
        self._status = f"step {step}  loss {figures.get('loss', math.nan):.3f}"
        self._status += f"  ({tally.skipped} non-finite steps skipped)" * bool(tally.skipped)
        self._tally = tally.emptied()

    def _save(self, awaits_evaluation: bool) -> None:
        if self.recorder:
            bookmark = Bookmark(*self.clock.position, awaits_evaluation, asdict(self._tally))
            with self._lap.paused():
                self.recorder.save(self.stepper.state, bookmark)

    def _evaluate(self) -> bool:
        """Whether to stop. A signal abandons the evaluation, whose weights are already saved."""
        job, devices, step = self.job, self.job.programs.devices, self.job.programs.validate
        scalars = devices.repeat(Scalars.of(job.experiment).model)
        compiling = 0.0

        def timed_step(images: Images, targets: Targets) -> Any:
            nonlocal compiling
            call = Stopwatch(time.monotonic())
            outputs = step(self.stepper.state.variables, scalars, images, targets)
            compiling += call.seconds * (images.pixels.shape not in self._canvases)
            self._canvases.add(images.pixels.shape)
            return outputs

        with self._lap.paused():
            validation = validate(
                timed_step,
                job.samples("val"),
                job.data.classes,
                devices,
                job.hosts,
                lambda: bool(self.interrupts.received),
            )
            if validation is None:
                return True
            now, is_over = self.clock.position._replace(seconds=self.watch.seconds), False
            if self.recorder:
                is_over = self.recorder.add_validation(validation, now, self._status)
            is_over, *times = job.hosts.gather([is_over, self.watch.seconds, compiling])[0]
        self.clock.evaluated(*times)
        return is_over
