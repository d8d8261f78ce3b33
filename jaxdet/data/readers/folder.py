"""Finding a dataset's annotation files, and the images that they speak of."""

import operator
import os
import re
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from jaxdet.data.dataset import split_name
from jaxdet.data.images import IMAGE_SUFFIXES, files_under
from jaxdet.errors import UserError, some_of

_ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml", ".txt")
_SPLIT_WORDS = ("train", "trainval", "val", "test")


class Folder:
    """The path that the user gave: a dataset's folder, or an annotation file within it."""

    def __init__(self, path: Path, needs_images: bool) -> None:
        self.given = path
        self._path = Path(os.path.normpath(path.absolute()))
        self.root = self._path if path.is_dir() else self._path.parent
        if self.root.name.lower() == "annotations":
            self.root = self.root.parent
        # A lone file may lie anywhere, above any number of folders.
        searched = needs_images or path.is_dir()
        self._files = (
            files_under(self.root, _ANNOTATION_SUFFIXES + IMAGE_SUFFIXES) if searched else []
        )
        self._images = [file for file in self._files if file.suffix.lower() in IMAGE_SUFFIXES]
        self._by_ending: dict[int, dict[str, list[Path]]] = {}

    def annotations(self, *suffixes: str) -> list[Path]:
        files = [self._path] if self._path.is_file() else self._files
        return [f for f in files if f.suffix.lower() in suffixes and f.is_relative_to(self._path)]

    def split_of(self, path: Path) -> str | None:
        """The split that the last names of a path speak of."""
        words = re.findall("[a-z]+", " ".join(path.relative_to(self.root).parts[::-1]).lower())
        return next((name for name in map(split_name, words) if name in _SPLIT_WORDS), None)

    def find_image(self, name: str, listed_in: Path, split: str | None = None) -> Path | None:
        """The image that an annotation file means, even by a path from another machine."""
        parts = PureWindowsPath(name).parts  # reads both kinds of separator
        for length in range(len(parts), 0, -1):
            found = self._ending_in(parts[-length:])
            if length == 1 and split in self._splits_with_folders:
                # A missing image must not be replaced by its namesake in another split.
                found = [f for f in found if self._folder_splits[f.parent] in (split, None)]
            if found:
                return (
                    found[0] if len(found) == 1 else self._likeliest(found, name, listed_in, split)
                )
        return next(filter(os.path.isfile, (listed_in.parent / name, self.root / name)), None)

    def _likeliest(self, images: list[Path], name: str, listed_in: Path, split: str | None) -> Path:
        def fit(image: Path) -> tuple[int, ...]:
            return (
                split is not None and self._folder_splits[image.parent] == split,
                sum(takewhile(bool, map(operator.eq, image.parts, listed_in.parts))),
                name.endswith(image.name),
                image.parent.name.lower() in ("images", "jpegimages"),
                -len(image.parts),
            )

        best, second, *_ = sorted(images, key=fit, reverse=True)
        if fit(best) == fit(second):
            raise UserError(
                f"{listed_in}: the image '{name}' could be any of {some_of(images)}. "
                "Put its folder into the name, or move the other copies away."
            )
        return best

    def _ending_in(self, parts: tuple[str, ...]) -> list[Path]:
        """Images whose path ends so, in any letter case, with or without the extension."""
        if len(parts) not in self._by_ending:
            index = self._by_ending[len(parts)] = defaultdict(list)
            for image in self._images:
                ending = "/".join(image.parts[-len(parts) :]).lower()
                index[ending].append(image)
                index[ending.rpartition(".")[0]].append(image)
        return self._by_ending[len(parts)].get("/".join(parts).lower(), [])

    @cached_property
    def _splits_with_folders(self) -> set[str]:
        return set(filter(None, self._folder_splits.values()))

    @cached_property
    def _folder_splits(self) -> dict[Path, str | None]:
        return {
            folder: self.split_of(folder) for folder in {image.parent for image in self._images}
        }
