"""Writing any dataset as a COCO folder."""

import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

from PIL import Image

from jaxdet.config import require
from jaxdet.data.boxes import to_xywh
from jaxdet.data.dataset import Dataset, Split
from jaxdet.data.paths import IMAGE_SUFFIXES
from jaxdet.data.record import Record
from jaxdet.errors import UserError
from jaxdet.terminal import note, progress_bar


def write_coco(dataset: Dataset, out: str | os.PathLike[str]) -> None:
    """Into a new folder: `annotations/instances_SPLIT.json`, and the images under `SPLIT/`."""
    folder = Path(out).expanduser()
    check_is_free(folder)
    model = dataset.labelled_by
    info = {"description": f"Model-labelled by {model}.", "model_labelled": model} if model else {}
    ids = _whole_ids([category.id for category in dataset.classes])
    categories = [{"id": id, "name": c.name} for id, c in zip(ids, dataset.classes, strict=True)]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            draft, taken = Path(scratch, "draft"), {"annotations"}
            (draft / "annotations").mkdir(parents=True)
            for name, split in dataset.splits.items():
                safe = _unique(re.sub(r"[^\w-]", "_", name), taken)
                listed = _write_images(split, ids, draft / safe)
                document = {"info": info, **listed, "categories": categories}
                (draft / "annotations" / f"instances_{safe}.json").write_text(json.dumps(document))
            folder.mkdir(exist_ok=True)
            for entry in draft.iterdir():
                entry.rename(folder / entry.name)
    except OSError as error:
        raise UserError(f"{folder}: {error}. Choose another place to write to.") from None


def check_is_free(folder: Path) -> None:
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(is_free, f"{folder} exists. Choose a new or empty folder.")


def _write_images(split: Split, category_ids: Sequence[int], folder: Path) -> dict[str, Any]:
    """Returns the split's document."""
    folder.mkdir()
    images, annotations, missing = [], [], 0
    taken: set[str] = set()
    numbers, ids = count(1), _whole_ids([record.id for record in split.records])
    with progress_bar() as bar:
        for id, record in zip(ids, bar.track(split.records, description=folder.name), strict=True):
            name = _write_image(record, folder, taken)
            missing += not (folder / name).exists()
            height, width = record.size
            images.append({"id": id, "file_name": name, "height": height, "width": width})
            if record.proposals is not None:
                images[-1]["proposals"] = to_xywh(record.proposals).tolist()
            boxes = to_xywh(record.boxes)
            columns = boxes, record.labels, record.areas, record.crowd, record.difficult
            annotations += [
                {
                    "id": next(numbers),
                    "image_id": id,
                    "category_id": category_ids[label],
                    "bbox": box,
                    "area": area,
                    "iscrowd": int(crowd),
                    **({"difficult": 1} if difficult else {}),
                    **({"segmentation": mask} if mask else {}),
                }
                for box, label, area, crowd, difficult, mask in zip(
                    *(column.tolist() for column in columns), record.segmentations(), strict=True
                )
            ]
    if missing:
        note(f"{folder.name}: {missing} images are missing. Their annotations are written.")
    return {"images": images, "annotations": annotations}


def _write_image(record: Record, folder: Path, taken: set[str]) -> str:
    """Files are copied as they are, and other pixels are saved as PNG."""
    stored, name = record.stored(), PureWindowsPath(record.file_name).name or "image"
    if isinstance(stored, Path):
        name = _unique(stored.name, taken)
        if stored.is_file():
            shutil.copyfile(stored, folder / name)
    elif isinstance(stored, bytes):
        suffix = f".{Image.open(io.BytesIO(stored)).format}".lower()
        name = _unique(name if name.lower().endswith(IMAGE_SUFFIXES) else name + suffix, taken)
        (folder / name).write_bytes(stored)
    else:
        name = _unique(name.removesuffix(".png") + ".png", taken)
        record.image().save(folder / name)
    return name


def _unique(name: str, taken: set[str]) -> str:
    while name.casefold() in taken:
        name = f"{len(taken)}_{name}"
    taken.add(name.casefold())
    return name


def _whole_ids(ids: Sequence[Any]) -> Sequence[int]:
    """The dataset's own, if COCO's tools can take them."""
    usable = len(set(ids)) == len(ids) and all(isinstance(id, int) for id in ids)
    return ids if usable else range(1, len(ids) + 1)
