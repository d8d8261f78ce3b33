"""Opening whatever names a dataset."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxdet.config import require
from jaxdet.data.dataset import Dataset
from jaxdet.data.readers import bare_yolo, coco, cvat, tables, text, tfds, voc, yolo
from jaxdet.data.readers.choosing import choose
from jaxdet.data.readers.folder import Folder
from jaxdet.data.readers.sequences import Sequences
from jaxdet.data.shapes import shapes
from jaxdet.errors import UserError, some_of
from jaxdet.terminal import note

DataLike = str | os.PathLike[str] | Dataset | Sequences | Sequence[Any] | Mapping[str, Any]
Reader = tuple[str, Callable[[Folder], Dataset | None]]

_MAIN: list[Reader] = [("coco", coco.read), ("yolo", yolo.read), ("voc", voc.read)]
# Files of these kinds also lie around for other reasons, so a faulty one stops no main reading.
_MINOR: list[Reader] = [("cvat", cvat.read), ("yolo", yolo.read_darknet), ("csv", tables.read)]
# Loose text files are tried only if there is nothing else.
_LOOSE: list[Reader] = [
    ("kitti", text.read_kitti),
    ("yolo", bare_yolo.read),
    ("text", text.read_plain),
]
_PREFIXES = re.compile(
    r"(?:(coco|yolo|voc|cvat|csv|kitti|text):)?(?:(xyxy|xywh):)?(.*)", re.I | re.S
)


def open_dataset(source: DataLike, needs_images: bool = True) -> Dataset:
    """Reads a folder or an annotation file, `tfds:NAME`, `shapes`, or Python sequences."""
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str | os.PathLike):
        return as_sequences(source).dataset
    if source == "shapes":
        return shapes()
    name = os.fspath(source)
    if name.lower().startswith("tfds:"):
        return tfds.read(name[len("tfds:") :])
    kind, layout, rest = ("", "", name) if os.path.lexists(name) else _PREFIXES.findall(name)[0]
    path = Path(rest).expanduser()
    if not os.path.exists(path):  # noqa: PTH110, which raises nothing for a name that is too long
        raise UserError(f"{path}: no such file or folder. Give a dataset's path, or 'shapes'.")
    folder = Folder(path, needs_images, kind.lower(), layout.lower())
    if prepared := tfds.prepared_under(folder):
        require(not prepared[1:], f"{path} holds several datasets: {some_of(prepared)}. Name one.")
        return tfds.read(str(prepared[0]))
    dataset = choose(path, _readings(folder))
    used = (str(record.source) for split in dataset.splits.values() for record in split.records)
    unused = {"images that are in no split": len(folder.unused_images(used))}
    left_out = {what: count for what, count in {**dataset.left_out, **unused}.items() if count}
    return replace(dataset, left_out=left_out)


def as_sequences(source: Any) -> Sequences:
    """A sequence is the training split, and a mapping holds one for each split."""
    if isinstance(source, Sequences):
        return source
    return Sequences(**source) if isinstance(source, Mapping) else Sequences(source)


def _readings(folder: Folder) -> dict[str, Dataset]:
    found: dict[str, Dataset] = {}
    faults = []
    for reader in _MAIN + _MINOR + _LOOSE:
        kind, read = reader
        key = f"{kind}:{folder.given}"
        if folder.kind not in (kind, "") or key in found or (found and reader in _LOOSE):
            continue
        try:
            if dataset := read(folder):
                found[key] = dataset
        except UserError as error:
            if reader not in _MINOR:
                raise
            faults.append(error)
    if not found:
        raise faults[0] if faults else UserError(_nothing_found(folder))
    for fault in faults:
        note(f"Reading {next(iter(found))}, and passing over this: {fault}")
    return found


def _nothing_found(folder: Folder) -> str:
    if files := folder.annotations(".csv", ".tsv"):
        return (
            f"{some_of(files)}: found no rows under a header that names an image and a box, "
            "such as: filename,class,x1,y1,x2,y2"
        )
    of_kind = folder.kind and f" of the format {folder.kind}"
    return (
        f"{folder.given}: found no annotations{of_kind}. Give a folder with "
        "COCO JSON (with 'images' and 'categories'), Pascal VOC or CVAT XML, CSV, "
        "or YOLO or KITTI labels."
    )
