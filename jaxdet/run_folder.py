"""A run folder: what was trained, its metrics and its checkpoints."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import filelock

from jaxdet import config
from jaxdet.data import Category
from jaxdet.data.readers.files import read_json
from jaxdet.errors import UserError

FORMAT = 2
_READABLE = range(1, FORMAT + 1)
LENGTHS = ("steps", "epochs", "minutes")
TRIAL_FILE = "trial.json"  # what a sweep notes in the folder
_LOCK, _DRAFT = ".lock", ".run.json.draft"


@dataclass(frozen=True)
class Run:
    path: Path

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @property
    def manifest_file(self) -> Path:
        return self.path / "run.json"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def checkpoint_folder(self) -> Path:
        return self.path / "checkpoints"

    @property
    def tokenizer_file(self) -> Path:
        return self.path / "tokenizer.json"

    @property
    def tensorboard_folder(self) -> Path:
        return self.path / "tensorboard"

    @cached_property
    def manifest(self) -> dict[str, Any]:
        manifest = read_json(self.manifest_file)
        if not isinstance(manifest, dict) or manifest.get("format") not in _READABLE:
            raise UserError(
                f"{self.manifest_file} is not in a run format up to {FORMAT}. If a newer jaxdet "
                "wrote it, upgrade; otherwise choose another folder."
            )
        return manifest

    @property
    def classes(self) -> tuple[Category, ...]:
        return tuple(Category(**entry) for entry in self.manifest["classes"])

    @property
    def extensions(self) -> list[tuple[int, str, float]]:
        """Each step at which the run was made longer, with the unit and the length before."""
        return [
            (amendment["step"], unit, length)
            for amendment in self.manifest.get("amendments", [])
            for unit, length in amendment["before"].items()
            if unit in LENGTHS
        ]

    @property
    def has_results(self) -> bool:
        return bool(self._metric_lines()) or any(self.checkpoint_folder.glob("*"))

    def setting(self, name: str, custom: Any = None) -> Any:
        """One field of the experiment. The experiment `custom` supplies the user's own parts."""
        try:
            return config.rebuild(self.manifest["experiment"]["with"][name], custom)
        except UserError as error:
            raise UserError(f"{self.manifest_file}: {error}") from None

    def metrics(self) -> list[dict[str, Any]]:
        """The lines of `metrics.jsonl`, without a last one that a kill may have torn."""
        rows = b",\n".join(line.strip() or b"null" for line in self._metric_lines())
        try:
            lines = json.loads(f"[{rows.decode('utf-8-sig', 'replace')}]")  # faster than one by one
        except json.JSONDecodeError as error:
            raise UserError(
                f"{self.metrics_file}, line {error.lineno}: not JSON. Repair or delete the line."
            ) from None
        return [line for line in lines if line is not None]

    def validations(self) -> list[dict[str, Any]]:
        return [line for line in self.metrics() if "AP" in line]

    def log(self, line: dict[str, Any]) -> None:
        with self.metrics_file.open("a") as file:
            file.write(json.dumps(line, allow_nan=False) + "\n")

    def rewind_metrics(self, step: int, awaits_evaluation: bool) -> None:
        """Drops the lines that a run which resumes after `step` writes again."""

        def is_early(text: bytes) -> bool:
            line = json.loads(text) if text.strip() else {"step": 0}
            return line["step"] + (awaits_evaluation and "AP" in line) <= step

        self.metrics()  # names any damaged line
        early = takewhile(is_early, self._metric_lines())
        kept = b"".join(early)
        with self.metrics_file.open("ab") as file:
            file.truncate(len(kept))
            file.write(b"\n" * kept.endswith(b"}"))

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        draft = self.path / _DRAFT
        draft.write_text(json.dumps(manifest, indent=1) + "\n")
        flush_to_disk(draft)
        draft.replace(self.manifest_file)
        vars(self).pop("manifest", None)

    @contextmanager
    def claim(self, manifest: dict[str, Any]) -> Iterator[None]:
        """Locks the folder. Unless it has results already, it becomes this experiment's."""
        self._refuse_foreign_files()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / _LOCK).acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(
                f"{self.path}: another process is training here. Wait for it."
            ) from None
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror}. Choose another --out.") from None
        with lock:
            if not self.has_results:
                self.write_manifest(manifest)
            yield

    def _metric_lines(self) -> list[bytes]:
        text = self.metrics_file.read_bytes() if self.metrics_file.exists() else b""
        lines = text.splitlines(keepends=True)
        return lines if text.endswith((b"\n", b"\r", b"}")) else lines[:-1]

    def _refuse_foreign_files(self) -> None:
        if self.manifest_file.exists() and self.manifest:
            return
        if {entry.name for entry in self.path.glob("*")} - {_LOCK, _DRAFT, TRIAL_FILE}:
            raise UserError(f"{self.path} holds files, and no run. Choose a new or empty --out.")


def flush_to_disk(*paths: Path) -> None:
    """So that they outlive the machine's power. Windows cannot open a folder."""
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
