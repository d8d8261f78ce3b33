"""What a sweep notes in each trial's run folder."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from jaxdet.data.readers.files import read_json
from jaxdet.errors import UserError
from jaxdet.run_folder import TRIAL_FILE

FORMAT = 1


class Status(StrEnum):
    WAITING = "waiting"
    UNFINISHED = "unfinished"  # still running, or cut off
    FINISHED = "finished"
    PRUNED = "pruned"
    DIVERGED = "diverged"
    FAILED = "failed"

    @property
    def is_open(self) -> bool:
        return self in (Status.WAITING, Status.UNFINISHED)

    @property
    def went_wrong(self) -> bool:
        return self in (Status.DIVERGED, Status.FAILED)


@dataclass(frozen=True)
class TrialRecord:
    """`identity` is a digest of the experiment and its data. `time` is that of the last change."""

    identity: str
    label: str = ""
    order: int = 0
    status: Status = Status.WAITING
    attempts: int = 0
    time: float = 0.0
    error: str = ""
    traceback: str = ""


def read_record(folder: Path) -> TrialRecord | None:
    file = folder / TRIAL_FILE
    if not file.exists():
        return None
    stored = read_json(file)
    try:
        if stored.pop("format") == FORMAT:
            return TrialRecord(**stored | {"status": Status(stored["status"])})
    except AttributeError, KeyError, TypeError, ValueError:
        pass
    raise UserError(
        f"{file} is not in trial format {FORMAT}. If a newer jaxdet wrote it, upgrade; "
        "otherwise choose another folder."
    )
