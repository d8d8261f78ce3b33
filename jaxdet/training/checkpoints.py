"""A folder of checkpoints, named by step. The latest and the best are kept.

A checkpoint gets its name, and loses it, by a rename, so one with a name is whole. It is saved
before it is evaluated, and scored afterwards.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from jaxdet.data.readers.files import read_json
from jaxdet.errors import UserError
from jaxdet.run_folder import flush_to_disk
from jaxdet.structures import Variables
from jaxdet.training import format1
from jaxdet.training.state import Stored

_WEIGHTS, _TRAINING = "weights.safetensors", "training.safetensors"
_NOTES, _SCORE = "notes.json", "score.json"
_DRAFT, _DISCARDED = ".draft", ".discarded"


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    @property
    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def save(self, step: int, items: Stored, notes: dict[str, Any]) -> None:
        draft = self.folder / _DRAFT
        try:
            draft.mkdir(parents=True)
            (draft / _NOTES).write_text(json.dumps(notes))
            _save_tree(items["variables"], draft / _WEIGHTS)
            _save_tree(items | {"variables": {}}, draft / _TRAINING)
            flush_to_disk(*draft.iterdir(), draft)
            draft.rename(self._path(step))
            flush_to_disk(self.folder)
        finally:
            self.tidy()

    def score(self, step: int, ap: float) -> None:
        draft = self._path(step) / _DRAFT
        draft.write_text(json.dumps({"AP": ap}))
        flush_to_disk(draft)
        draft.replace(self._path(step) / _SCORE)
        flush_to_disk(self._path(step))
        self.tidy()

    def ap(self, step: int) -> float | None:
        files = (self._path(step) / name for name in (_SCORE, format1.SCORE))
        return next((read_json(file)["AP"] for file in files if file.exists()), None)

    def tidy(self) -> None:
        """Only for the process that holds the run."""
        for pattern in (_DRAFT, _DISCARDED, format1.DRAFTS):
            for leftover in list(self.folder.glob(pattern)):
                shutil.rmtree(leftover)
        for step in self.steps[:-1]:
            if step != self._best_step():
                shutil.rmtree(self._path(step).rename(self.folder / _DISCARDED))

    def notes(self) -> dict[str, Any]:
        """What was saved beside the latest checkpoint, or nothing."""
        if not self.steps:
            return {}
        with self._opened(self.steps[-1]) as path:
            return format1.notes(path) if format1.wrote(path) else read_json(path / _NOTES)

    def latest(self) -> Stored:
        with self._opened(self.steps[-1]) as path:
            if format1.wrote(path):
                return format1.items(path, "variables", "optimizer")
            return {"variables": _load_tree(path / _WEIGHTS)} | _load_tree(path / _TRAINING)

    def best(self) -> Variables:
        """The weights of the highest validation AP, or the latest if none was evaluated."""
        if not self.steps:
            raise UserError(f"{self.folder} holds no checkpoint yet. Let the run train further.")
        step = self._best_step()
        try:
            with self._opened(step) as path:
                if format1.wrote(path):
                    return format1.items(path, "variables")["variables"]
                return _load_tree(path / _WEIGHTS)
        except UserError:
            if step in self.steps:
                raise
            return self.best()  # the run is still training, and has replaced it

    def _best_step(self) -> int:
        ranks = [(ap, step) for step in self.steps if (ap := self.ap(step)) is not None]
        return max(ranks)[1] if ranks else self.steps[-1]

    def _path(self, step: int) -> Path:
        return self.folder / str(step)

    @contextmanager
    def _opened(self, step: int) -> Iterator[Path]:
        try:
            yield self._path(step)
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise UserError(
                f"{self._path(step)}: the checkpoint is damaged ({str(error)[:200]}). "
                "Restore it from a copy, or delete it to fall back on any other."
            ) from error


def _save_tree(tree: dict[str, Any], file: Path) -> None:
    save_file({k: np.asarray(x, order="C") for k, x in flatten_dict(tree, sep="/").items()}, file)
    shutil.copymode(file.with_name(_NOTES), file)  # safetensors ignores the umask


def _load_tree(file: Path) -> dict[str, Any]:
    return unflatten_dict(load_file(file), sep="/")
