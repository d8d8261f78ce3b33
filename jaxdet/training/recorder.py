"""Everything that training writes. Only the leading process does, and what is slow in a thread."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from jaxdet import parallel
from jaxdet.run_folder import Run, flush_to_disk
from jaxdet.terminal import note
from jaxdet.training import pictures
from jaxdet.training.checkpoints import Checkpoints
from jaxdet.training.clock import Position
from jaxdet.training.instability import record_matches
from jaxdet.training.job import Job
from jaxdet.training.resuming import Bookmark
from jaxdet.training.state import State
from jaxdet.training.stopping import has_stalled
from jaxdet.training.tensorboard import Board
from jaxdet.training.validation import Validation


class Recorder(ExitStack):
    """Writes keep their order, so a checkpoint on disk implies all that came before it."""

    def __init__(self, job: Job, run: Run, start: Bookmark) -> None:
        super().__init__()
        self._job, self._run, self._checkpoints = job, run, Checkpoints(run.checkpoint_folder)
        self._board = Board(run.tensorboard_folder, start.step + 1)
        self.callback(self._board.close)
        self._writer = self.enter_context(ThreadPoolExecutor(1, "jaxdet-writer"))
        self._pending: deque[Future] = deque()
        self.callback(self.wait)

    def log(self, position: Position, figures: dict[str, Any]) -> None:
        experiment, images = self._job.experiment, len(self._job.samples("train"))
        line = {
            "step": position.step,
            "epoch": round(position.step * experiment.batch_size / images, 4),
            "progress": position.progress,
            "seconds": round(position.seconds, 2),
        } | figures
        self._run.log(line)
        self._later(self._board.add_line, line)
        for logger in experiment.loggers:
            logger(self._run, dict(line))

    def save(self, state: State, bookmark: Bookmark) -> None:
        self.wait()  # so that the host holds one copy of the state
        self._later(flush_to_disk, self._run.metrics_file)
        stored = parallel.one_copy(state.stored)
        self._later(self._checkpoints.save, bookmark.step, stored, bookmark._asdict())

    def add_validation(self, validation: Validation, position: Position, status: str) -> bool:
        """Scores the checkpoint of this step, and says whether the run is over."""
        job, run, scores, loss = self._job, self._run, validation.scores, validation.loss
        ap, earlier = scores["AP"] or 0.0, run.validations()
        figures = {"val_loss": loss if math.isfinite(loss) else None} | scores.figures
        if validation.matches is not None:
            figures["instability"] = record_matches(run, position.step, validation.matches)
        is_early = position.progress < 1 and has_stalled([*earlier, figures], job.experiment)
        self.log(position, figures | {"stopped_early": True} if is_early else figures)
        shown = (f"{name} {100 * (scores[name] or 0):.1f}" for name in ("AP", "AP50"))
        note(f"{position.seconds:5.0f} s  {status}  val_loss {loss:.3f}  {'  '.join(shown)}")
        if is_early:
            note(f"Stopping early: no better AP in {job.experiment.patience} evaluations.")

        sheet = pictures.detections(job.samples("val").records, validation.predictions)
        self._later(self._board.add_picture, position.step, "validation/detections", sheet)
        self._later(sheet.save, run.path / "detections.png")
        if is_over := is_early or position.progress >= 1:
            pictures.save_curves(run)
        self._later(flush_to_disk, run.metrics_file)
        self._later(self._checkpoints.score, position.step, ap)
        if job.observe:
            job.observe(position.progress, ap)
        return is_over

    def wait(self) -> None:
        while self._pending:
            self._take_result()

    def _later(self, write: Callable[..., Any], *arguments: Any) -> None:
        while self._pending and self._pending[0].done():
            self._take_result()
        previous = self._pending[-1] if self._pending else None

        def after_the_previous() -> None:
            if previous:
                previous.result()  # nothing is written after a failure
            write(*arguments)

        self._pending.append(self._writer.submit(after_the_previous))

    def _take_result(self) -> None:
        self._pending.popleft().result()
