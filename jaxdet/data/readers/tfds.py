"""Datasets of tensorflow-datasets, read from ArrayRecord files without TensorFlow."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxdet.data.boxes import from_xywh
from jaxdet.data.dataset import Category, Dataset, Split, split_name
from jaxdet.data.images import upright_size
from jaxdet.data.readers import conventions
from jaxdet.data.readers.folder import Folder
from jaxdet.data.readers.tfds_builders import Examples, prepared
from jaxdet.data.readers.tfds_index import indexed
from jaxdet.data.record import Listed, Objects, make_records
from jaxdet.errors import UserError


class _Keys(NamedTuple):
    """Where a stored example keeps each thing."""

    image: str
    bbox: str
    label: str | None
    box_format: str

    def beside_bbox(self, name: str) -> str:
        return "/".join([*self.bbox.split("/")[:-1], name])


def read(name: str) -> Dataset:
    """`name` is that of a dataset, such as coco/2017, or the folder that it was prepared in."""
    builder = prepared(name)
    features = _flattened(builder.info.features)
    keys = _keys(name, features)
    names = features[keys.label].names if keys.label else ["object"]
    classes = tuple(Category(class_name, label) for label, class_name in enumerate(names))
    label_of_id: dict[int | str, int] = {label: label for label in range(len(classes))}
    splits = {}
    for split in builder.info.splits:
        examples = Examples(builder, split)
        columns = indexed(Path(builder.data_dir), split, examples, partial(_row, keys))
        images = []
        listed = zip(*(columns[key].tolist() for key in ("id", "file_name", "size")), strict=True)
        for index, (id, file_name, size) in enumerate(listed):
            id, source = index if id < 0 else id, partial(_image, examples, index, keys.image)
            images.append(Listed(id, file_name or f"{split}_{id}", source, tuple(size)))
        objects = _objects(columns, keys, features)
        if not ((objects.labels >= 0) & (objects.labels < len(classes))).all():
            raise UserError(f"tfds:{name}: {split}: an object has no label. Correct the builder.")
        splits[split_name(split)] = Split(
            make_records(images, objects), label_of_id, includes_last_pixel=_is_voc(keys, features)
        )
    return Dataset(f"tfds:{name}", classes, splits)


def prepared_under(folder: Folder) -> list[Path]:
    homes = (file.parent for file in folder.annotations(".json") if file.name == "features.json")
    return [home for home in homes if (home / "dataset_info.json").exists()]


def _flattened(feature: Any, path: str = "") -> dict[str, Any]:
    import tensorflow_datasets as tfds

    if isinstance(feature, tfds.features.Sequence):
        return _flattened(feature.feature, path)
    if not isinstance(feature, tfds.features.FeaturesDict):
        return {path: feature}
    inner = (_flattened(own, f"{path}/{key}".lstrip("/")) for key, own in feature.items())
    return {key: leaf for leaves in inner for key, leaf in leaves.items()}


def _keys(name: str, features: dict[str, Any]) -> _Keys:
    from tensorflow_datasets import features as kinds

    def one(kind: type, usual: Sequence[str], within: str = "") -> str | None:
        found = [k for k, f in features.items() if isinstance(f, kind) and k.startswith(within)]
        found = [key for key in usual if key in found][:1] or found
        if found[1:]:
            raise UserError(f"tfds:{name}: which of {found} is meant? Name it '{usual[0]}'.")
        return found[0] if found else None

    image, bbox = one(kinds.Image, ["image"]), one(kinds.BBoxFeature, ["objects/bbox", "bbox"])
    if not (image and bbox):
        raise UserError(f"tfds:{name} needs an Image and a BBoxFeature, and has {list(features)}.")
    box_format = features[bbox].bbox_format
    keys = _Keys(image, bbox, None, getattr(box_format, "value", box_format) or "REL_YXYX")
    usual = [keys.beside_bbox(word) for word in ("label", "type", "category")]
    return keys._replace(label=one(kinds.ClassLabel, usual, keys.beside_bbox("")))


def _is_voc(keys: _Keys, features: dict[str, Any]) -> bool:
    return keys.beside_bbox("is_difficult") in features


def _image(examples: Examples, index: int, key: str) -> bytes:
    return examples[index][key].bytes_list.value[0]


def _row(keys: _Keys, stored: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    """Reads the stored lists directly, so that no image or mask is decoded."""

    def values(key: str | None, default: list) -> list:
        if key and key in stored and (kind := stored[key].WhichOneof("kind")):
            return list(getattr(stored[key], kind).value)
        return default

    boxes = values(keys.bbox, [])
    zeros, ids = [0] * (len(boxes) // 4), values("image/id", [])
    return {
        "id": [ids[0] if ids and isinstance(ids[0], int) else -1],
        "file_name": [values("image/filename", values("image/file_name", [b""]))[0].decode()],
        "size": [upright_size(values(keys.image, [b""])[0])],
        "count": [len(zeros)],
        "boxes": boxes,
        "labels": values(keys.label, zeros),
        "areas": values(keys.beside_bbox("area"), zeros),
        "crowd": values(
            keys.beside_bbox("is_crowd"), values(keys.beside_bbox("is_group_of"), zeros)
        ),
        "difficult": values(keys.beside_bbox("is_difficult"), zeros),
    }


def _objects(columns: dict[str, np.ndarray], keys: _Keys, features: dict[str, Any]) -> Objects:
    image = np.repeat(np.arange(len(columns["count"])), columns["count"].astype(int))
    boxes = columns["boxes"].astype(float).reshape(-1, 4)
    extent = columns["size"].reshape(-1, 2)[image][:, [1, 0, 1, 0]]
    boxes = boxes[:, [1, 0, 3, 2]] if keys.box_format.endswith("YXYX") else boxes
    boxes = from_xywh(boxes) if keys.box_format.endswith("XYWH") else boxes
    boxes = boxes * extent if keys.box_format.startswith("REL") else boxes
    if _is_voc(keys, features):  # its builder keeps VOC's origin
        boxes = boxes - conventions.VOC_ORIGIN
    if keys.beside_bbox("rotation_y") in features:  # KITTI's builder measures y from the bottom
        boxes[:, [1, 3]] = extent[:, [1, 3]] - boxes[:, [3, 1]]
    crowd, difficult = (columns[key] > 0 for key in ("crowd", "difficult"))
    return Objects(
        image, boxes, columns["labels"].astype(np.int32), columns["areas"], crowd, difficult
    )
