"""Finding the text files of the formats that have one for each image, and nothing to list them."""

from collections.abc import Callable
from pathlib import Path

from jaxdet.data.readers.files import fields, read_lines
from jaxdet.data.readers.folder import Folder
from jaxdet.errors import UserError


def label_files(folder: Folder, is_row: Callable[[list[str]], bool]) -> dict[Path, Path | None]:
    """Files with such rows, and their empty or faulty neighbours, each with its image if any."""

    def has_rows(path: Path) -> bool:
        try:
            return any(is_row(fields(line)) for _, line in read_lines(path)[:3])
        except UserError:
            return False

    fitting = {path: has_rows(path) for path in folder.annotations(".txt")}
    homes = {path.parent for path, fits in fitting.items() if fits}
    splits = {home: folder.split_of(home) for home in homes}
    images = {
        path: folder.find_image(_image_name(folder, path), path, splits[path.parent])
        for path in fitting
        if path.parent in homes
    }
    return {path: image for path, image in images.items() if image or fitting[path]}


def _image_name(folder: Folder, path: Path) -> str:
    """Its path, if images are arranged as the labels are."""
    twins = {"labels": "images", "label_2": "image_2"}
    *homes, _ = path.relative_to(folder.root).parts
    return "/".join([*(twins.get(home.lower(), home) for home in homes), path.stem])
