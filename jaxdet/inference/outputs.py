"""Where predictions for image files are written. Bad places are refused before any work."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from jaxdet.data.drawing import draw, is_drawing, save_drawing
from jaxdet.data.images import read_image, upright_size
from jaxdet.data.paths import image_files
from jaxdet.data.readers.files import read_json
from jaxdet.errors import UserError
from jaxdet.evaluation import Prediction


class Outputs:
    def __init__(self, inputs: Sequence[Path], results: Path | None, pictures: Path | None) -> None:
        found = (file.absolute() for path in inputs for file in image_files(path))
        self.files = list({os.path.normpath(file): file for file in found}.values())
        for file in self.files:
            upright_size(file)
        # Named from the folder that all share, so that namesakes stay apart.
        root = os.path.commonpath([os.path.normpath(file.parent) for file in self.files])
        self.names = [Path(os.path.relpath(file, root)).as_posix() for file in self.files]
        self._results, self._pictures = results, pictures
        if results:
            _check_results_file(results)
            _make_folder(results.parent)
        if pictures:
            _check_picture_files([pictures / name for name in self.names], self.files)
            _make_folder(pictures)

    def write(self, predictions: Sequence[Prediction]) -> None:
        named = list(zip(self.names, predictions, strict=True))
        if self._results:
            rows = (json.dumps(row) for name, found in named for row in found.to_json(name))
            self._results.write_text("[\n" + ",\n".join(rows) + "\n]\n")
        if self._pictures:
            for file, (name, found) in zip(self.files, named, strict=True):
                _make_folder((self._pictures / name).parent)
                save_drawing(draw(*found.captioned(read_image(file))), self._pictures / name)


def _check_picture_files(pictures: Sequence[Path], originals: Sequence[Path]) -> None:
    """Earlier drawings may be replaced, and nothing else."""
    inputs = {file.resolve() for file in originals}
    for path in filter(Path.exists, pictures):
        if path.resolve() in inputs or not is_drawing(path):
            raise UserError(f"Drawing would overwrite {path}. Choose another --draw folder.")


def _check_results_file(path: Path) -> None:
    """Earlier detections may be replaced, and nothing else."""
    if not path.exists() or path.is_char_device() or path.is_fifo():
        return
    if path.is_file() and not path.stat().st_size:
        return
    content = read_json(path) if path.is_file() and path.suffix.lower() == ".json" else None
    if not (
        isinstance(content, list) and all(isinstance(r, dict) and "score" in r for r in content)
    ):
        raise UserError(f"{path} exists, and holds no detections. Choose another --out file.")


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Choose another place to write to.") from None
