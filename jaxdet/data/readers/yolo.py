"""YOLO: a `data.yaml` that names classes and splits, and one text file of boxes an image."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from jaxdet.data.dataset import Category, Dataset, Split, split_name, split_spellings
from jaxdet.data.images import IMAGE_SUFFIXES, files_under, upright_size
from jaxdet.data.readers.files import numbers, read_lines, read_text
from jaxdet.data.readers.folder import Folder
from jaxdet.data.record import Annotation, Record, make_record
from jaxdet.errors import UserError, some_of

_SPLITS = ("train", "val", "test")
_MAX_FRACTION = 2.0  # a coordinate beyond this is in pixels


def read(folder: Folder) -> Dataset | None:
    parsed = {path: _parse(path) for path in folder.annotations(".yaml", ".yml")}
    configs = {path: config for path, config in parsed.items() if "names" in config}
    if not configs:
        return None
    if len(configs) > 1:
        raise UserError(f"{folder.given} holds several datasets: {some_of(configs)}. Name one.")
    ((path, config),) = configs.items()
    if "kpt_shape" in config:
        raise UserError(f"{path}: kpt_shape: these are pose labels. Export them as boxes.")
    classes = _classes(path, config["names"])
    label_of_id = {category.id: label for label, category in enumerate(classes)}
    splits = {}
    for split in filter(config.get, _SPLITS):
        entries = config[split] if isinstance(config[split], list) else [config[split]]
        images = [
            i for entry in entries for i in _images(path, config.get("path"), split, str(entry))
        ]
        if images:
            splits[split] = Split(
                _records(path, split, list(dict.fromkeys(images)), label_of_id), label_of_id
            )
    if not splits:
        raise UserError(f"{path}: no split has images. Add a line such as 'train: images/train'.")
    return Dataset(str(folder.given), classes, splits)


def _parse(path: Path) -> dict[str, Any]:
    try:  # BaseLoader builds only text, so a class named "no" or "010" keeps its name
        config = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: not valid YAML ({error}). Correct that line.") from None
    if not isinstance(config, dict):
        return {}
    return {split_name(key): value for key, value in config.items() if value not in ("null", "~")}


def _classes(path: Path, names: Any) -> tuple[Category, ...]:
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not (
        isinstance(names, dict)
        and all(i.isdecimal() and isinstance(n, str) for i, n in names.items())
    ):
        raise UserError(f"{path}: names: write a list of class names, or 'number: name' lines.")
    if len(set(names.values())) < len(names):
        raise UserError(f"{path}: names: a name is repeated. Give each class its own.")
    return tuple(Category(names[id], int(id)) for id in sorted(names, key=int))


def _images(config: Path, root: str | None, split: str, entry: str) -> list[Path]:
    bases = [config.parent / root, config.parent] if root else [config.parent]
    path = _locate(entry, bases)
    if path is None:
        if split == "test":  # Roboflow names a test split even where it exports none
            return []
        raise UserError(f"{config}: {split}: '{entry}' does not exist. Correct the path.")
    if path.is_dir():
        return files_under(path, IMAGE_SUFFIXES)
    if path.suffix.lower() != ".txt":
        return [path]
    return [
        _locate(line, [path.parent, *bases]) or path.parent / line for _, line in read_lines(path)
    ]


def _locate(written: str, bases: list[Path]) -> Path | None:
    """Exported paths often begin on another machine, or spell a split's folder another way."""
    return next(filter(Path.exists, _readings(written, bases)), None)


def _readings(written: str, bases: list[Path]) -> Iterator[Path]:
    yield from (base / written for base in bases)
    path = PureWindowsPath(written)
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    for start in range(len(parts)):
        if start == 0 or parts[start:] != ["images"]:  # which could hold every split
            for spelling in product(*map(split_spellings, parts[start:])):
                yield from (base.joinpath(*spelling) for base in bases)


def _records(
    config: Path, split: str, images: list[Path], label_of_id: dict[int | str, int]
) -> list[Record]:
    label_files = [_label_file(image) for image in images]
    if not any(label_files) and split != "test":
        raise UserError(
            f"{config}: {split}: no image has a label file. Put NAME.txt beside each image, "
            "or in a folder 'labels' that mirrors 'images'."
        )
    records = []
    for image, labels in zip(images, label_files, strict=True):
        size = upright_size(image)
        objects = []
        for number, line in read_lines(labels) if labels else ():
            try:
                objects.append(_object(line, size, label_of_id))
            except ValueError as error:
                raise UserError(
                    f"{labels}, line {number}: {error}. Correct or remove it."
                ) from None
        records.append(make_record(image.stem, image.name, image, size, objects))
    return records


def _label_file(image: Path) -> Path | None:
    """An image without one is background."""
    folders = [image.parent]
    if images := next((p for p in image.parents if p.name.lower() == "images"), None):
        within = image.parent.relative_to(images)
        folders = [images.with_name(name) / within for name in ("labels", "Labels")] + folders
    files = (folder / f"{image.stem}{suffix}" for folder in folders for suffix in (".txt", ".TXT"))
    return next(filter(Path.is_file, files), None)


def _object(line: str, size: tuple[int, int], label_of_id: dict[int | str, int]) -> Annotation:
    id, *values = numbers(_fields(line), "a row")
    if id not in label_of_id:
        raise ValueError(f"class {id:g} is not among those named: {some_of(label_of_id, 10)}")
    if len(values) == 4:
        x, y, width, height = values
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        box = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise ValueError(
            f"a class needs 4 numbers or a polygon after it, not {len(values)} numbers"
        )
    if max(map(abs, values)) > _MAX_FRACTION:
        raise ValueError("coordinates must be fractions of the image, from 0 to 1, not pixels")
    pixels = [fraction * side for fraction, side in zip(box, size[::-1] * 2, strict=True)]
    return Annotation(pixels, label_of_id[int(id)])


def _fields(line: str) -> list[str]:
    """A comma separates fields, unless something else does: then it is a decimal comma."""
    fields = re.split(r",?[\s;]+", line.partition("#")[0].strip(" \t,;"))
    return [field.replace(",", ".") for field in fields] if fields[1:] else fields[0].split(",")
