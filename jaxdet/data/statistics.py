"""A dataset in figures."""

from typing import Any

import numpy as np

from jaxdet.data.boxes import areas
from jaxdet.data.dataset import Dataset, Split
from jaxdet.data.problems import find_problems

SIZE_NAMES, _SIZE_LIMITS = ("small", "medium", "large"), (32, 96)  # COCO's


def survey(dataset: Dataset, all_images: bool = False) -> dict[str, Any]:
    """What `jaxdet data --json` prints. `all_images` lifts the limit on the images decoded."""
    names = [category.name for category in dataset.classes]
    problems, decoded = find_problems(dataset, all_images)
    order = dict.fromkeys([*filter(dataset.splits.get, ("train", "val", "test")), *dataset.splits])
    return {
        "classes": names,
        "splits": {name: _figures(dataset.splits[name], names) for name in order},
        "problems": [problem._asdict() for problem in problems],
        "images_decoded": decoded,
    } | ({"model_labelled": dataset.labelled_by} if dataset.labelled_by else {})


def size_classes(boxes: np.ndarray) -> np.ndarray:
    return np.digitize(np.sqrt(areas(boxes)), _SIZE_LIMITS)


def _figures(split: Split, names: list[str]) -> dict[str, Any]:
    image, boxes, labels, kept, _ = split.columns
    sides = np.sqrt(areas(boxes[kept]))
    per_image = np.bincount(image[kept], minlength=len(split.records))
    per_size = np.bincount(size_classes(boxes[kept]), minlength=len(SIZE_NAMES))
    per_class = np.bincount(labels[kept], minlength=len(names))
    return split.counts() | {
        "empty_images": int((per_image == 0).sum()),
        "objects_per_image": _spread(per_image),
        "box_side": _spread(sides),
        "box_sizes": dict(zip(SIZE_NAMES, per_size.tolist(), strict=True)),
        "per_class": dict(zip(names, per_class.tolist(), strict=True)),
    }


def _spread(values: np.ndarray) -> dict[str, float] | None:
    if not len(values):
        return None
    found = np.quantile(values.astype(float), (0, 0.5, 1)).round(1).tolist()
    return dict(zip(("min", "median", "max"), found, strict=True))
