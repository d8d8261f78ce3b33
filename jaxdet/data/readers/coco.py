"""COCO JSON: one file a split."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxdet.data.dataset import Category, Dataset, Split
from jaxdet.data.images import upright_size
from jaxdet.data.readers.files import numbers, read_json
from jaxdet.data.readers.folder import Folder
from jaxdet.data.record import Annotation, Record, make_record
from jaxdet.errors import UserError, some_of

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_", "labels_")


def read(folder: Folder) -> Dataset | None:
    documents = _documents(folder)
    if not documents:
        return None
    categories = {split: _categories(*document) for split, document in documents.items()}
    # Splits may order, number or omit classes differently, so they are joined by name.
    classes: dict[str, Category] = {}
    for split in sorted(categories, key=lambda name: name != "train"):
        for category in categories[split]:
            classes.setdefault(category.name, category)
    label_of_name = {name: label for label, name in enumerate(classes)}
    splits = {}
    for split, (path, document) in documents.items():
        label_of_id = {c.id: label_of_name[c.name] for c in categories[split]}
        splits[split] = Split(_records(folder, path, document, label_of_id), label_of_id)
    return Dataset(str(folder.given), tuple(classes.values()), splits)


@dataclass
class _Place:
    """Where in a file the reader is, for its error message."""

    index: int = 0

    def over(self, entries: Any) -> Iterator[Any]:
        for self.index, entry in enumerate(entries):
            yield entry


@contextmanager
def entries_of(path: Path, name: str, entries: Any) -> Iterator[Iterator[dict[str, Any]]]:
    """Iterates over a JSON list, and blames any failure on the entry at hand."""
    if not isinstance(entries, list):
        raise UserError(f"{path}: {name} must be a list. Export the file again in COCO's format.")
    place = _Place()
    try:
        yield place.over(entries)
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{path}: {name}[{place.index}]: {fault}. Correct or remove it.") from None


def as_id(value: Any) -> int | str:
    """Ids are typed both as 7 and as "7", even within one file."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() and str(int(value)) == value else value
    if value != int(value):
        raise ValueError(f"an id must be a whole number or text, not {value}")
    return int(value)


def _documents(folder: Folder) -> dict[str, tuple[Path, dict[str, Any]]]:
    files = folder.annotations(".json")
    files = [file for file in files if not file.name.startswith(_OTHER_TASKS)] or files
    documents: dict[str, tuple[Path, dict[str, Any]]] = {}
    for path in files:
        document = read_json(path)
        if not isinstance(document, dict) or not {"images", "categories"} <= document.keys():
            continue
        split = folder.split_of(path) or path.stem.lower()
        if split in documents:
            raise UserError(
                f"{documents[split][0]} and {path} both hold the split '{split}'. "
                "Give the path of one dataset, or of one file."
            )
        documents[split] = path, document
    if len(documents) == 1 and not folder.split_of(next(iter(documents.values()))[0]):
        return {"train": documents.popitem()[1]}
    return documents


def _categories(path: Path, document: dict[str, Any]) -> list[Category]:
    with entries_of(path, "categories", document["categories"]) as entries:
        by_id: dict[int | str, str] = {}
        for entry in entries:
            name = str(entry["name"]).strip()
            if entry["name"] is None or not name:
                raise ValueError("the name is empty")
            if by_id.setdefault(as_id(entry["id"]), name) != name:
                raise ValueError(f"the id {entry['id']} has two names")
    repeated = {name for name, count in Counter(by_id.values()).items() if count > 1}
    if repeated:  # Roboflow lists a dataset's own name as an unused class, often a real one's twin
        with entries_of(path, "annotations", document.get("annotations", [])) as entries:
            used = {as_id(entry["category_id"]) for entry in entries}
        by_id = {id: name for id, name in by_id.items() if name not in repeated or id in used}
        if twins := [name for name, count in Counter(by_id.values()).items() if count > 1]:
            raise UserError(
                f"{path}: categories: several ids are named {some_of(twins)}. "
                "Give each class its own name, or merge the ids."
            )
    return [
        Category(by_id[id], id) for id in sorted(by_id, key=lambda id: (isinstance(id, str), id))
    ]


def _records(
    folder: Folder,
    path: Path,
    document: dict[str, Any],
    label_of_id: dict[int | str, int],
) -> list[Record]:
    split = folder.split_of(path)
    images: dict[int | str, tuple[str, Path, tuple[int, int], list[Annotation]]] = {}
    with entries_of(path, "images", document["images"]) as entries:
        for entry in entries:
            id = as_id(entry["id"])
            if id in images:
                raise ValueError(f"another image has the id {id}")
            name = entry.get("file_name", str(id))
            source = folder.find_image(name, path, split) or folder.root / name
            size = int(entry.get("height") or 0), int(entry.get("width") or 0)
            if not all(size) and source.exists():
                size = upright_size(source)
            images[id] = name, source, size, []
    with entries_of(path, "annotations", document.get("annotations", [])) as entries:
        for entry in entries:
            image_id, category_id = as_id(entry["image_id"]), as_id(entry["category_id"])
            if image_id not in images:
                raise ValueError(f"no image has the id {image_id}")
            if category_id not in label_of_id:
                raise ValueError(f"category {category_id} is not among {some_of(label_of_id, 10)}")
            x, y, width, height = numbers(entry["bbox"], "bbox", 4)
            # Exporters write an area of 0 where they have no mask.
            area = float(entry.get("area") or 0) or width * height
            box, crowd = (x, y, x + width, y + height), bool(int(entry.get("iscrowd") or 0))
            images[image_id][-1].append(Annotation(box, label_of_id[category_id], area, crowd))
    return [make_record(id, *image) for id, image in images.items()]
