"""Where a run goes on from, and which settings may differ when it does."""

from typing import Any, NamedTuple

from jaxdet import config
from jaxdet.errors import UserError, some_of
from jaxdet.run_folder import LENGTHS, Run
from jaxdet.training.checkpoints import Checkpoints
from jaxdet.training.clock import Position

Settings = dict[str, Any]

_ADJUSTABLE = ("accumulate", "remat", "precision", "patience", "evaluations", "log_every")


class Bookmark(NamedTuple):
    """What a checkpoint notes beside its arrays."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    awaits_evaluation: bool = False
    tally: dict[str, Any] | None = None

    @property
    def position(self) -> Position:
        return Position(self.step, self.progress, self.seconds)

    @property
    def is_the_end(self) -> bool:
        return self.progress >= 1 and not self.awaits_evaluation


def identity(manifest: dict[str, Any]) -> Settings:
    """The same data may be reached by another path."""
    return manifest["experiment"]["with"] | {"data": manifest["data"]["fingerprint"]}


def find_start(run: Run, manifest: dict[str, Any]) -> Bookmark:
    """Takes a claimed run back to its latest checkpoint, unless it is of another experiment."""
    checkpoints = Checkpoints(run.checkpoint_folder)
    saved = Bookmark(**checkpoints.notes())
    if checkpoints.ap(saved.step) is not None:
        saved = saved._replace(awaits_evaluation=False)
    _amend(run, manifest, _rescaled(saved, run))
    checkpoints.tidy()
    run.rewind_metrics(saved.step, saved.awaits_evaluation)
    return _rescaled(saved, run)


def _amend(run: Run, manifest: dict[str, Any], start: Bookmark) -> None:
    old, new = identity(run.manifest), identity(manifest)
    longer = [name for name in LENGTHS if 0 < (old[name] or 0) < (new[name] or 0)]
    allowed = [*longer, *_ADJUSTABLE] if longer or not start.is_the_end else []
    ignored = dict.fromkeys(allowed)
    if changes := list(config.differences(old | ignored, new | ignored)):
        raise UserError(
            f"{run.path} holds a different experiment: {some_of(changes)}. "
            "Choose another --out, or repeat the first command to resume it."
        )
    if before := {name: old.get(name) for name in allowed if old.get(name) != new.get(name)}:
        earlier = run.manifest.get("amendments", [])
        amendments = [*earlier, {"step": start.step, "before": before}] if start.step else earlier
        run.write_manifest(
            run.manifest | {"experiment": manifest["experiment"], "amendments": amendments}
        )


def _rescaled(saved: Bookmark, run: Run) -> Bookmark:
    """A checkpoint's progress is a share of the length that the run had then."""
    for step, unit, length in run.extensions:
        if step == saved.step:
            now = run.manifest["experiment"]["with"][unit]
            return saved._replace(progress=saved.progress * length / now)
    return saved
