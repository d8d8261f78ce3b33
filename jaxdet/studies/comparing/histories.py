"""Finding run folders, and reading what a comparison needs of each."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxdet.errors import UserError
from jaxdet.run_folder import TRIAL_FILE, Run
from jaxdet.studies.comparing.curves import Curve, read_curves
from jaxdet.studies.labels import Settings
from jaxdet.studies.records import Status, TrialRecord, read_record

_EPOCH_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class History:
    """A trial that failed before its first step has no settings."""

    path: Path
    trial: TrialRecord
    status: Status
    settings: Settings = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    protocol: str = ""
    hardware: str = ""
    step: int = 0
    curves: dict[str, Curve] = field(default_factory=dict)


def run_folders(root: Path) -> Iterator[Path]:
    """Those at or under `root`. Hidden folders are left out, and links are followed once."""
    seen = set()
    for folder, children, files in os.walk(root, followlinks=True):
        is_new, is_run = os.path.realpath(folder) not in seen, {"run.json", TRIAL_FILE} & {*files}
        seen.add(os.path.realpath(folder))
        children[:] = sorted(c for c in children if is_new and not is_run and c[0] != ".")
        if is_new and is_run:
            yield Path(folder)


def read_history(folder: Path) -> History:
    run, trial = Run(folder), read_record(folder) or TrialRecord("")
    status = trial.status if trial.status.went_wrong or trial.status is Status.PRUNED else None
    if not run.manifest_file.exists():
        return History(folder, trial, status or Status.UNFINISHED)
    manifest, lines = run.manifest, run.metrics()
    try:
        settings, last = manifest["experiment"]["with"], lines[-1] if lines else {"step": 0}
        if run.extensions:  # its schedule was another than that of a run of its present length
            settings = settings | {"extended_after": [step for step, _, _ in run.extensions]}
        finished = (
            status is not Status.DIVERGED and "AP" in last and _is_the_end(last, settings, run)
        )
        return History(
            folder,
            trial,
            Status.FINISHED if finished else status or Status.UNFINISHED,
            settings,
            manifest["data"],
            manifest.get("protocol", "coco"),
            manifest.get("hardware", "unknown hardware"),
            last["step"],
            read_curves(lines),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{folder}: run.json or metrics.jsonl is damaged ({type(error).__name__}: {error}). "
            "Restore it, or leave this run out."
        ) from None


def _is_the_end(line: dict[str, Any], settings: Settings, run: Run) -> bool:
    if line["step"] in settings.get("extended_after", ()):
        return False
    if line.get("stopped_early"):
        return True
    if settings["steps"]:
        return line["step"] >= settings["steps"]
    if "progress" in line:
        return line["progress"] >= 1
    if settings["epochs"]:
        return line["epoch"] >= settings["epochs"] - _EPOCH_ROUNDING
    return (run.path / "curves.png").exists()
