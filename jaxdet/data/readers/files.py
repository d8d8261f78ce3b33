"""Finding a dataset's files, and reading them with errors that name the place."""

import json
import math
import operator
import os
import re
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any

from jaxdet.data.dataset import split_name
from jaxdet.data.images import IMAGE_SUFFIXES, files_under
from jaxdet.errors import UserError, some_of

_ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml", ".txt")
_SPLIT_WORDS = ("train", "trainval", "val", "test")


class Folder:
    """The path that the user gave: a dataset's folder, or one annotation file within it."""

    def __init__(self, path: Path) -> None:
        self.given = path
        self.path = Path(os.path.abspath(path))  # noqa: PTH100  (resolve would follow links)
        self.root = self.path if path.is_dir() else self.path.parent
        if path.is_file() and self.root.name.lower() == "annotations":
            self.root = self.root.parent

    def annotations(self, *suffixes: str) -> list[Path]:
        files = [self.path] if self.path.is_file() else self._files
        return [file for file in files if file.suffix.lower() in suffixes]

    def split_of(self, file: Path) -> str | None:
        """The split that a file's name, or failing that its folders, speak of."""
        for name in (file.stem, *reversed(file.relative_to(self.root).parts[:-1])):
            for word in re.findall("[a-z]+", name.lower()):
                if split_name(word) in _SPLIT_WORDS:
                    return split_name(word)
        return None

    def find_image(self, name: str, listed_in: Path, split: str | None = None) -> Path | None:
        """The image that an annotation file means, even by a path from another machine."""
        written = PureWindowsPath(name)  # reads both kinds of separator
        namesakes = self._images.get(written.name.lower(), [])
        if len(namesakes) < 2:
            return (
                namesakes[0]
                if namesakes
                else next(filter(Path.is_file, [listed_in.parent / name]), None)
            )

        def fit(image: Path) -> tuple[int, ...]:
            return (
                _shared(image.parent.parts[::-1], written.parent.parts[::-1]),
                split is not None and self.split_of(image.parent / "_") == split,
                _shared(image.parts, listed_in.parts),
                image.name == written.name,
                image.parent.name.lower() in ("images", "jpegimages"),
                -len(image.parts),
            )

        best, second, *_ = sorted(namesakes, key=fit, reverse=True)
        if fit(best) == fit(second):
            raise UserError(
                f"{listed_in}: the image '{name}' could be any of {some_of(namesakes)}. "
                "Put its folder into the name, or move the other copies away."
            )
        return best

    @cached_property
    def _files(self) -> list[Path]:
        return files_under(self.root, _ANNOTATION_SUFFIXES + IMAGE_SUFFIXES)

    @cached_property
    def _images(self) -> dict[str, list[Path]]:
        """Images by lower-case name, with and without its extension."""
        index = defaultdict(list)
        for file in self._files:
            if file.suffix.lower() in IMAGE_SUFFIXES:
                index[file.name.lower()].append(file)
                index[file.stem.lower()].append(file)
        return index


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8."
        ) from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something, with their numbers."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path}: not valid JSON ({error}). Repair it or export it again."
        ) from None


def numbers(values: Any, what: str, count: int | None = None) -> list[float]:
    """Finite floats, or a ValueError for the caller to place."""
    try:
        parsed = [] if isinstance(values, str) else list(map(float, values))
    except (TypeError, ValueError):
        parsed = []
    if not parsed or len(parsed) != (count or len(parsed)) or not math.isfinite(sum(parsed)):
        amount = "a finite number" if count == 1 else f"{count or 'all'} finite numbers"
        raise ValueError(f"{what} must be {amount}, not {str(values)[:80]}")
    return parsed


def _shared(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    """The length of the common beginning."""
    return sum(takewhile(bool, map(operator.eq, a, b)))
