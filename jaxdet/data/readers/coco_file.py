"""Parsing one COCO file. Polygons, which are most of it, are passed over until they are needed."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from jaxdet.data.readers.files import read_bytes, read_json
from jaxdet.errors import UserError

Id = int | float | str
Loose = float | str | None  # a number, perhaps as text, or nothing


class CategoryEntry(msgspec.Struct):
    id: Id
    name: Id | None
    frequency: Any = None  # LVIS's


class ImageEntry(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    coco_url: Any = None  # LVIS has no file names
    height: Loose = None
    width: Loose = None
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None
    proposals: list[tuple[float, float, float, float]] | None = None


class _Box(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    x: float
    y: float
    width: float
    height: float


class ObjectEntry(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: _Box
    area: Loose = None
    iscrowd: Loose | bool = None
    is_group_of: Any = None  # Open Images' crowd
    difficult: Any = None
    attributes: Any = None  # CVAT's


class Document(NamedTuple):
    path: Path
    categories: list[CategoryEntry]
    images: list[ImageEntry]
    annotations: list[ObjectEntry]
    labelled_by: str | None


class _Outline(msgspec.Struct):
    categories: msgspec.Raw
    images: msgspec.Raw
    annotations: msgspec.Raw = msgspec.Raw(b"[]")
    info: msgspec.Raw = msgspec.Raw(b"{}")


class _Info(msgspec.Struct):
    model_labelled: str | None = None


def parse(path: Path) -> Document | None:
    """None, if the file is JSON of another kind."""
    try:
        outline = _outline(path)
    except msgspec.ValidationError:
        return None

    def entries(name: str, kind: Any) -> Any:
        try:
            return msgspec.json.decode(getattr(outline, name), type=list[kind], strict=False)
        except (msgspec.ValidationError, UnicodeDecodeError) as error:
            raise misshapen(path, name, error) from None

    kinds = CategoryEntry, ImageEntry, ObjectEntry
    categories, images, annotations = map(
        entries, ("categories", "images", "annotations"), kinds, strict=True
    )
    return Document(path, categories, images, annotations, _labelled_by(outline.info))


def _labelled_by(info: msgspec.Raw) -> str | None:
    try:
        return msgspec.json.decode(info, type=_Info).model_labelled
    except msgspec.ValidationError, UnicodeDecodeError:  # `info` may hold anything
        return None


class _Masked(msgspec.Struct, gc=False):
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class Segmentations:
    """Reads the file again when first called, and builds only the polygons that are asked for."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def __call__(self, rows: Iterable[int]) -> list[Any]:
        return [msgspec.json.decode(self._entries[row].segmentation) or None for row in rows]

    @cached_property
    def _entries(self) -> list[_Masked]:
        return msgspec.json.decode(_outline(self._path).annotations, type=list[_Masked])


def misshapen(path: Path, name: str, error: Exception) -> UserError:
    """msgspec's complaint about the list `name`, in our words."""
    fault, place = re.findall(r"(?s)^(.*?)(?: - at `\$(.*)`)?$", str(error))[0]
    need = " A bbox is 4 finite numbers: x, y, width, height." * ("bbox" in str(error))
    return UserError(f"{path}: {name}{place}: {fault}.{need} Correct or remove it.")


def _outline(path: Path) -> _Outline:
    try:
        return msgspec.json.decode(read_bytes(path), type=_Outline)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError, RecursionError:
        # Python's own parser also takes NaN and byte-order marks, and its errors name the line.
        return msgspec.json.decode(msgspec.json.encode(read_json(path)), type=_Outline)
