"""Recognises a dataset's format from its path."""

import os
from pathlib import Path

from jaxdet.data.dataset import Dataset
from jaxdet.data.readers import coco, voc, yolo
from jaxdet.data.readers.folder import Folder
from jaxdet.data.shapes import shapes
from jaxdet.errors import UserError

_READERS = (coco.read, yolo.read, voc.read)


def open_dataset(source: str | os.PathLike[str], needs_images: bool = True) -> Dataset:
    """Reads `shapes`, a COCO, YOLO or Pascal VOC folder, a COCO file or a YOLO `data.yaml`."""
    if source == "shapes":
        return shapes()
    path = Path(source).expanduser()
    if not path.exists():
        raise UserError(f"{path}: no such file or folder. Give a dataset's path, or 'shapes'.")
    folder = Folder(path, needs_images)
    if readings := [dataset for read in _READERS if (dataset := read(folder))]:
        # A second format beside the first is usually a partial export of it.
        return max(readings, key=lambda dataset: len(dataset.splits))
    raise UserError(
        f"{path}: found no annotations. Give a folder with COCO JSON files (with 'images' and "
        "'categories'), Pascal VOC XML files, or YOLO labels with a data.yaml that has 'names'."
    )
