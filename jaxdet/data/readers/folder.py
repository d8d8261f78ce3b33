"""Finding a dataset's annotation files, and the images that they speak of."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from jaxdet.data.dataset import split_name
from jaxdet.data.images import upright_size
from jaxdet.data.paths import IMAGE_SUFFIXES, files_under
from jaxdet.data.record import UNKNOWN_SIZE
from jaxdet.errors import UserError, some_of

_ANNOTATION_SUFFIXES = (
    *(".json", ".xml", ".yaml", ".yml", ".txt", ".csv", ".tsv"),
    *(".data", ".names", ".labels"),
)
_SPLIT_WORDS = ("train", "trainval", "val", "test")


class Folder:
    """The path that the user gave: a dataset's folder, or an annotation file within it.

    `kind` is the format, if the user named one. `layout` is "xyxy" or "xywh", if the user said what
    four unnamed numbers mean.
    """

    def __init__(self, path: Path, needs_images: bool, kind: str = "", layout: str = "") -> None:
        self.given, self.kind, self.layout, self._needs_images = path, kind, layout, needs_images
        self._path = Path(os.path.normpath(path.absolute()))
        self.root = self._path if path.is_dir() else self._path.parent
        if _holds_only_annotations(self.root):
            self.root = self.root.parent
        # A lone file may lie anywhere, above any number of folders.
        self._searched = needs_images or path.is_dir()
        suffixes = _ANNOTATION_SUFFIXES + IMAGE_SUFFIXES
        files = files_under(self.root, suffixes) if self._searched else []
        self.images = [file for file in files if file.lower().endswith(IMAGE_SUFFIXES)]
        self._others = [file for file in files if not file.lower().endswith(IMAGE_SUFFIXES)]
        self._by_ending: dict[int, dict[str, list[str]]] = {}

    def annotations(self, *suffixes: str) -> list[Path]:
        """Those at or under the given path."""
        if self._path.is_file():
            return [self._path] if self._path.suffix.lower() in suffixes else []
        within = os.path.join(self._path, "")  # noqa: PTH118
        return [
            Path(f) for f in self._others if f.lower().endswith(suffixes) and f.startswith(within)
        ]

    def companions(self, *endings: str) -> list[Path]:
        """Files anywhere in the dataset, such as lists of classes."""
        return [Path(file) for file in self._others if file.lower().endswith(endings)]

    def split_of(self, path: Path) -> str | None:
        """The split that the last names of a path speak of."""
        words = re.findall("[a-z]+", " ".join(path.relative_to(self.root).parts[::-1]).lower())
        return next((name for name in map(split_name, words) if name in _SPLIT_WORDS), None)

    def size_of(self, image: Path, is_needed: bool = False) -> tuple[int, int]:
        """A bad image is reported where images are checked. Scoring checks none."""
        try:
            return upright_size(image)
        except UserError:
            if is_needed and not self._needs_images:
                raise
            return UNKNOWN_SIZE

    def unused_images(self, used: Iterable[str]) -> list[str]:
        """Images that lie among the used ones."""
        taken = set(used)
        homes = {file.rpartition(os.sep)[0] for file in taken}
        return [f for f in self.images if f not in taken and f.rpartition(os.sep)[0] in homes]

    def find_image(self, name: str, listed_in: Path, split: str | None = None) -> Path | None:
        """The image that an annotation file means, even by a path from another machine."""
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        for length in range(len(parts), 0, -1):
            found = self._ending_in(parts[-length:])
            if length == 1 and split in self._splits_with_folders:
                # A missing image must not be replaced by its namesake in another split.
                found = [file for file in found if self._split_at(file) in (split, None)]
            if found:
                return self._likeliest(found, name, listed_in, split)
        if self._searched and len(parts) == 1 and name.lower().endswith(IMAGE_SUFFIXES):
            return None
        return next(filter(os.path.isfile, (listed_in.parent / name, self.root / name)), None)

    def _likeliest(self, files: list[str], name: str, listed_in: Path, split: str | None) -> Path:
        if len(files) == 1:
            return Path(files[0])

        def fit(image: Path) -> tuple[int, ...]:
            return (
                split is not None and self._split_at(str(image)) == split,
                sum(takewhile(bool, map(operator.eq, image.parts, listed_in.parts, strict=False))),
                name.endswith(image.name),
                image.parent.name.lower() in ("images", "jpegimages", "image_2"),
                -len(image.parts),
            )

        best, second, *_ = sorted(map(Path, files), key=fit, reverse=True)
        if fit(best) == fit(second):
            raise UserError(
                f"{listed_in}: the image '{name}' could be any of {some_of(files)}. "
                "Put its folder into the name, or move the other copies away."
            )
        return best

    def _ending_in(self, parts: list[str]) -> list[str]:
        """Images whose path ends so, in any letter case, with or without the extension."""
        if len(parts) not in self._by_ending:
            index = self._by_ending[len(parts)] = defaultdict(list)
            for image in self.images:
                ending = _key(image.rsplit(os.sep, len(parts))[1:])
                index[ending].append(image)
                index[ending.rpartition(".")[0]].append(image)
        return self._by_ending[len(parts)].get(_key(parts), [])

    def _split_at(self, image: str) -> str | None:
        return self._folder_splits[image.rpartition(os.sep)[0]]

    @cached_property
    def _splits_with_folders(self) -> set[str]:
        return set(filter(None, self._folder_splits.values()))

    @cached_property
    def _folder_splits(self) -> dict[str, str | None]:
        homes = {image.rpartition(os.sep)[0] for image in self.images}
        return {home: self.split_of(Path(home)) for home in homes}


def _holds_only_annotations(folder: Path) -> bool:
    if folder.name.lower() in ("labels", "label_2"):
        return not files_under(folder, IMAGE_SUFFIXES)
    return folder.name.lower() == "annotations"


def _key(parts: list[str]) -> str:
    """macOS stores an accent apart from its letter, and editors do not."""
    return unicodedata.normalize("NFC", "/".join(parts)).lower()
