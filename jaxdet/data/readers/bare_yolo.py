"""YOLO label files with no file that lists the splits, and perhaps none that names the classes."""

import os
from collections import defaultdict
from pathlib import Path

from jaxdet.data.dataset import Category, Dataset, split_name
from jaxdet.data.readers import yolo
from jaxdet.data.readers.files import is_number
from jaxdet.data.readers.folder import Folder
from jaxdet.data.readers.label_files import label_files
from jaxdet.data.readers.yolo_labels import Labelled, dataset_of, rows_of
from jaxdet.errors import UserError, some_of

_NAME_FILES = (".names", ".labels", "classes.txt", "labels.txt", "names.txt")


def read(folder: Folder) -> Dataset | None:
    files = label_files(folder, lambda row: len(row) > 4 and all(map(is_number, row)))
    if not files:
        return None
    labelled: dict[Path, Path | None] = {image: path for path, image in files.items() if image}
    if not labelled:
        raise UserError(
            f"{next(iter(files))}: these look like YOLO labels, and none has an image of the same "
            f"name under {folder.root}. Give the folder that holds both."
        )
    labelled |= dict.fromkeys(map(Path, folder.unused_images(map(str, labelled))))
    splits = _listed_splits(folder, labelled) or _folder_splits(folder, labelled)
    for path, config in yolo.yaml_configs(folder).items():
        classes, keypoints = yolo.classes_of(path, config), yolo.keypoint_values(path, config)
        return dataset_of(folder, splits, classes, keypoints)
    return dataset_of(folder, splits, _classes(folder, labelled))


def _classes(folder: Folder, labelled: Labelled) -> tuple[Category, ...]:
    lists = {
        tuple(yolo.names_in(path)): path
        for path in folder.companions(*_NAME_FILES)
        if path not in labelled.values()
    }
    if len(lists) > 1:
        raise UserError(f"{some_of(lists.values())} name the classes differently. Keep one.")
    for names, path in lists.items():
        return yolo.classes_of(path, {"names": list(names)})
    ids = {int(row[0]) for path in labelled.values() for _, row in rows_of(path) if row[0] >= 0}
    return tuple(Category(str(id), id) for id in sorted(ids))


def _listed_splits(folder: Folder, labelled: Labelled) -> dict[str, Labelled]:
    splits: dict[str, Labelled] = {}
    for path in folder.annotations(".txt"):
        split = split_name(path.stem)
        if split in ("train", "val", "test") and path not in labelled.values():
            images = yolo.listed_images(path, [folder.root], split, str(path))
            normal = (Path(os.path.normpath(image)) for image in images)
            splits[split] = {image: labelled.get(image) for image in normal}
    return {name: own for name, own in splits.items() if any(own.values())}


def _folder_splits(folder: Folder, labelled: Labelled) -> dict[str, Labelled]:
    splits: dict[str, dict[Path, Path | None]] = defaultdict(dict)
    for image in sorted(labelled):
        splits[folder.split_of(image.parent) or "train"][image] = labelled[image]
    return dict(splits)
