"""YOLO with a file that names its classes and splits: Ultralytics' YAML, or Darknet's `.data`."""

import math
import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import Any

from jaxdet.data.dataset import Category, Dataset, split_name, split_spellings
from jaxdet.data.paths import IMAGE_SUFFIXES, files_under
from jaxdet.data.readers.files import blaming, numbers, read_lines, read_text, read_yaml
from jaxdet.data.readers.folder import Folder
from jaxdet.data.readers.yolo_labels import Labelled, dataset_of, label_file
from jaxdet.errors import UserError, some_of

_SPLITS = ("train", "val", "test")
_MAX_CLASSES = 100_000
_DEEPEST_PATH = 8  # names of a dead path that are tried

Config = dict[str, Any]


def read(folder: Folder) -> Dataset | None:
    return _read(folder, yaml_configs(folder))


def read_darknet(folder: Folder) -> Dataset | None:
    configs = {}
    for path in folder.annotations(".data"):
        pairs = (line.partition("=") for _, line in read_lines(path))
        configs[path] = {split_name(key.strip()): value.strip() for key, _, value in pairs}
    return _read(folder, {path: config for path, config in configs.items() if "names" in config})


def yaml_configs(folder: Folder) -> dict[Path, Config]:
    configs = {}
    for path in folder.annotations(".yaml", ".yml"):
        if isinstance(content := read_yaml(path), dict):
            config = {split_name(k): v for k, v in content.items() if v not in ("null", "~", "")}
            if "names" in config or {"nc", "train"} <= config.keys():
                configs[path] = config
    return configs


def classes_of(path: Path, config: Config) -> tuple[Category, ...]:
    names = config.get("names")
    if names is None:
        with blaming(path, ""):
            count = min(int(numbers([config["nc"]], "nc", 1)[0]), _MAX_CLASSES)
        names = list(map(str, range(count)))
    elif isinstance(names, str) and (file := _locate(names, [path.parent])) and file.is_file():
        names = names_in(file)
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not (
        isinstance(names, dict)
        and all(i.isdecimal() and isinstance(n, str) for i, n in names.items())
    ):
        raise UserError(
            f"{path}: names: write a list of class names, 'number: name' lines, "
            "or the path of a file with one name a line."
        )
    if len(set(names.values())) < len(names):
        raise UserError(f"{path}: names: a name is repeated. Give each class its own.")
    return tuple(Category(names[id], int(id)) for id in sorted(names, key=int))


def names_in(path: Path) -> list[str]:
    return [name for line in read_text(path).splitlines() if (name := line.strip())]


def keypoint_values(path: Path, config: Config) -> int:
    with blaming(path, ""):
        shape = config.get("kpt_shape", ["0"])
        is_flat = isinstance(shape, list) and all(isinstance(side, str) for side in shape)
        return int(math.prod(numbers(shape if is_flat else "something else", "kpt_shape")))


def _read(folder: Folder, configs: dict[Path, Config]) -> Dataset | None:
    configs = {path: config for path, config in configs.items() if config.keys() & _SPLITS}
    if not configs:
        return None
    if len(configs) > 1:
        raise UserError(f"{folder.given} holds several datasets: {some_of(configs)}. Name one.")
    ((path, config),) = configs.items()
    splits = {s: found for s in _SPLITS if s in config and (found := _split(path, config, s))}
    if not splits:
        raise UserError(f"{path}: no split has images. Add a line such as 'train: images/train'.")
    return dataset_of(folder, splits, classes_of(path, config), keypoint_values(path, config))


def _split(path: Path, config: Config, split: str) -> Labelled:
    entries, root = config[split], config.get("path", ".")
    entries = entries if isinstance(entries, list) else [entries]
    if not all(isinstance(entry, str) for entry in (root, *entries)):
        raise UserError(f"{path}: path, {split}: write a path, or for a split a list of paths.")
    bases = list(dict.fromkeys([path.parent / root, path.parent]))
    labelled = {
        image: label_file(image)
        for entry in dict.fromkeys(entries)
        for image in listed_images(path, bases, split, entry)
    }
    if labelled and not any(labelled.values()) and split != "test":
        raise UserError(
            f"{path}: {split}: no image has a label file. Put NAME.txt beside each image, "
            "or in a folder 'labels' that mirrors 'images'."
        )
    return labelled


def listed_images(config: Path, bases: list[Path], split: str, entry: str) -> list[Path]:
    """`entry` is a folder, an image, or a text file that lists images."""
    path = _locate(entry, bases)
    if path is None:
        if split == "test":  # Roboflow names a test split even where it exports none
            return []
        raise UserError(f"{config}: {split}: '{entry}' does not exist. Correct the path.")
    if path.is_dir():
        return list(map(Path, files_under(path, IMAGE_SUFFIXES)))
    if path.suffix.lower() not in (".txt", ".list"):
        return [path]
    return [
        _locate(line, [path.parent, *bases]) or path.parent / line for _, line in read_lines(path)
    ]


def _locate(written: str, bases: list[Path]) -> Path | None:
    """Exported paths often begin on another machine, or spell a split's folder another way."""
    return next(filter(os.path.exists, _readings(written, bases)), None)


def _readings(written: str, bases: list[Path]) -> Iterator[Path]:
    yield from (base / written for base in bases)
    path = PureWindowsPath(written)
    parts = [part for part in path.parts if part not in ("..", path.anchor)][-_DEEPEST_PATH:]
    for start in range(len(parts)):
        if start == 0 or parts[start:] != ["images"]:  # which could hold every split
            for spelling in product(*map(split_spellings, parts[start:])):
                yield from (base.joinpath(*spelling) for base in bases)
