"""COCO JSON: one file a split."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from operator import attrgetter

import numpy as np
from msgspec.structs import astuple

from jaxdet.data.boxes import from_xywh
from jaxdet.data.dataset import Category, Dataset, Federation, Split
from jaxdet.data.readers.coco_file import Document, Segmentations, parse
from jaxdet.data.readers.conventions import around_rotated
from jaxdet.data.readers.files import as_id, blaming, numbers
from jaxdet.data.readers.folder import Folder
from jaxdet.data.record import Listed, Objects, Record, as_proposals, make_records
from jaxdet.errors import UserError, some_of

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_", "labels_")


def read(folder: Folder) -> Dataset | None:
    documents = _documents(folder)
    if not documents:
        return None
    categories = {split: _categories(document) for split, document in documents.items()}
    # Splits may order, number or omit classes differently, so they are joined by name.
    classes: dict[str, Category] = {}
    for split in sorted(categories, key=lambda name: name != "train"):
        for category in categories[split]:
            classes.setdefault(category.name, category)
    label_of_name = {name: label for label, name in enumerate(classes)}
    splits = {}
    for split, document in documents.items():
        label_of_id = {c.id: label_of_name[c.name] for c in categories[split]}
        images = _images(folder, document)
        objects = _objects(document, {image.id: i for i, image in enumerate(images)}, label_of_id)
        document.annotations.clear()  # makes room for the records
        pairs = zip(make_records(images, objects), document.images, strict=True)
        splits[split] = Split(
            [r if e.proposals is None else _with_proposals(r, e.proposals) for r, e in pairs],
            label_of_id,
            federation=_federation(document, label_of_id),
        )
    model = next(filter(None, (document.labelled_by for document in documents.values())), None)
    return Dataset(str(folder.given), tuple(classes.values()), splits, labelled_by=model)


def _documents(folder: Folder) -> dict[str, Document]:
    files = folder.annotations(".json")
    files = [file for file in files if not file.name.startswith(_OTHER_TASKS)] or files
    documents: dict[str, Document] = {}
    for document in filter(None, map(parse, files)):
        split = folder.split_of(document.path) or document.path.stem.lower()
        if split in documents:
            raise UserError(
                f"{documents[split].path} and {document.path} both hold the split '{split}'. "
                "Give the path of one dataset, or of one file."
            )
        documents[split] = document
    if len(documents) == 1 and not folder.split_of(next(iter(documents.values())).path):
        return {"train": documents.popitem()[1]}
    return documents


def _categories(document: Document) -> list[Category]:
    by_id: dict[int | str, str] = {}
    for index, entry in enumerate(document.categories):
        with blaming(document.path, f": categories[{index}]"):
            name = str(entry.name).strip()
            if entry.name is None or not name:
                raise ValueError("the name is empty")
            if by_id.setdefault(as_id(entry.id), name) != name:
                raise ValueError(f"the id {entry.id} has two names")
    repeated = {name for name, count in Counter(by_id.values()).items() if count > 1}
    if repeated:  # Roboflow lists a dataset's own name as an unused class, often a real one's twin
        with blaming(document.path, ": annotations"):
            used = set(map(as_id, {entry.category_id for entry in document.annotations}))
        by_id = {id: name for id, name in by_id.items() if name not in repeated or id in used}
        if twins := [name for name, count in Counter(by_id.values()).items() if count > 1]:
            raise UserError(
                f"{document.path}: categories: several ids are named {some_of(twins)}. "
                "Give each class its own name, or merge the ids."
            )
    return [
        Category(by_id[id], id) for id in sorted(by_id, key=lambda id: (isinstance(id, str), id))
    ]


def _images(folder: Folder, document: Document) -> list[Listed]:
    path, split = document.path, folder.split_of(document.path)
    images: dict[int | str, Listed] = {}
    with blaming(path, ": images"):
        for entry in document.images:
            if (id := as_id(entry.id)) in images:
                raise ValueError(f"two images have the id {id}")
            name = entry.file_name or "/".join(str(entry.coco_url or id).split("/")[-2:])
            found = folder.find_image(name, path, split)
            size = int(float(entry.height or 0)), int(float(entry.width or 0))
            if found and not all(size):
                size = folder.size_of(found)
            images[id] = Listed(id, name, found or folder.root / name, size)
    return list(images.values())


def _with_proposals(record: Record, xywh: list[tuple[float, float, float, float]]) -> Record:
    return replace(record, proposals=from_xywh(as_proposals(xywh)))


def _federation(document: Document, label_of: Mapping[int | str, int]) -> Federation | None:
    if all(image.neg_category_ids is None for image in document.images):
        return None

    def by_image(field: str) -> dict[int | str, list[int]]:
        listed = {as_id(e.id): map(as_id, getattr(e, field) or ()) for e in document.images}
        return {id: [label_of[c] for c in own if c in label_of] for id, own in listed.items()}

    frequencies = {
        label_of[as_id(entry.id)]: entry.frequency
        for entry in document.categories
        if entry.frequency in ("r", "c", "f") and as_id(entry.id) in label_of
    }
    with blaming(document.path, ": images"):
        return Federation(
            by_image("neg_category_ids"), by_image("not_exhaustive_category_ids"), frequencies
        )


def _objects(
    document: Document, index_of: Mapping[int | str, int], label_of: Mapping[int | str, int]
) -> Objects:
    path, entries = document.path, document.annotations

    def column(field: str) -> list:
        return list(map(attrgetter(field), entries))

    def amounts(field: str) -> np.ndarray:
        with blaming(path, f": annotations: {field}"):
            return np.nan_to_num(np.array([value or 0 for value in column(field)], float))

    def flags(field: str) -> np.ndarray:
        return np.array([flag in (1, "1") for flag in column(field)], bool)

    def looked_up(field: str, table: Mapping[int | str, int], fault: str) -> np.ndarray:
        ids, known = column(field), {str(id): value for id, value in table.items()} | dict(table)
        found = list(map(known.get, ids))
        if None in found:
            index = found.index(None)
            with blaming(path, f": annotations[{index}]"):
                raise ValueError(fault.replace("{}", str(ids[index]), 1))
        return np.array(found, np.int32)

    xywh = np.fromiter(chain.from_iterable(map(astuple, column("bbox"))), float).reshape(-1, 4)
    for index in np.flatnonzero(~np.isfinite(xywh).all(axis=1)).tolist():
        with blaming(path, f": annotations[{index}]"):
            numbers(xywh[index].tolist(), "bbox", 4)
    boxes = from_xywh(xywh)
    for index, attributes in enumerate(column("attributes")):
        if attributes and isinstance(attributes, dict) and attributes.get("rotation"):
            with blaming(path, f": annotations[{index}]"):
                (degrees,) = numbers([attributes["rotation"]], "rotation", 1)
                boxes[index] = around_rotated(boxes[index].tolist(), degrees)
    # Exporters write an area of 0 where they have no mask.
    areas = amounts("area")
    return Objects(
        looked_up("image_id", index_of, "no image has the id {}"),
        boxes,
        looked_up("category_id", label_of, "category {} is not among " + some_of(label_of, 10)),
        np.where(areas == 0, xywh[:, 2] * xywh[:, 3], areas),
        (amounts("iscrowd") != 0) | flags("is_group_of"),
        flags("difficult"),
        Segmentations(path),
    )
