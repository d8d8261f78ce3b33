"""Where predictions for image files are written. Bad places are refused before any work."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path

from jaxdet.config import require
from jaxdet.data.drawing import is_drawing, save_drawing
from jaxdet.data.paths import image_files
from jaxdet.data.readers.files import read_json
from jaxdet.errors import UserError
from jaxdet.evaluation import Prediction
from jaxdet.inference.views import files_at
from jaxdet.writing import make_folder, replacing


class Outputs:
    def __init__(self, inputs: Sequence[Path], results: Path | None, pictures: Path | None) -> None:
        if not any(map(os.path.exists, inputs)):
            image_files(inputs[0])  # says so
        found = (file.absolute() for path in inputs for file in files_at(path))
        self.files = list({os.path.normpath(file): file for file in found}.values())
        # Named from the folder that all share, so that namesakes stay apart.
        root = os.path.commonpath([os.path.normpath(file.parent) for file in self.files])
        self.names = [Path(os.path.relpath(file, root)).as_posix() for file in self.files]
        self._results, self._pictures = results, pictures
        if results:
            _check_results_file(results)
            make_folder(results.parent)
        if pictures:
            _check_picture_files([pictures / name for name in self.names], self.files)
            make_folder(pictures)

    def write(self, predictions: Iterable[Prediction]) -> Iterator[tuple[str, Prediction]]:
        """Passes each on with its name, once written. Earlier results stay until the last."""
        with _results_writer(self._results) as add:
            bad = 0
            for name, found in zip(self.names, predictions, strict=True):
                if found.error:
                    bad += 1
                    require(bad < len(self.names), found.error)
                elif self._pictures:
                    make_folder((self._pictures / name).parent)
                    save_drawing(found.draw(), self._pictures / name)
                add(name, found)
                yield name, found


@contextmanager
def _results_writer(path: Path | None) -> Iterator[Callable[[str, Prediction], None]]:
    if path is None:
        yield lambda name, found: None
        return
    with replacing(path) as draft, draft.open("w") as file:
        separators = chain(["\n"], repeat(",\n"))

        def add(name: str, found: Prediction) -> None:
            file.writelines(next(separators) + json.dumps(row) for row in found.to_json(name))

        file.write("[")
        yield add
        file.write("\n]\n")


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
