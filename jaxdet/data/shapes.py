"""The built-in dataset: ellipses, rectangles and triangles among clutter.

Every recipe and study sees these same images. They are drawn from `RandomState`, whose stream
NumPy keeps fixed across versions.
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from jaxtyping import Int
from PIL import Image, ImageDraw

from jaxdet.data.boxes import areas, shared_areas
from jaxdet.data.dataset import Category, Dataset, Split
from jaxdet.data.masks import Rle, encoded
from jaxdet.data.record import Annotation, Listed, Objects, make_records

SIDE = 128
CLASSES = (Category("ellipse", 1), Category("rectangle", 2), Category("triangle", 3))
_SPLITS = {"train": 8000, "val": 500, "test": 500}
_MAX_OBJECTS = 8
_SMALLEST, _LARGEST = 10, 60
_MAX_HIDDEN = 0.4  # of a box, by later boxes


@cache
def shapes() -> Dataset:
    label_of_id = {category.id: label for label, category in enumerate(CLASSES)}
    splits = {}
    for seed, (name, count) in enumerate(_SPLITS.items()):
        rng = np.random.RandomState(seed)
        scenes = _scenes(rng, count)
        images = [
            Listed(i, f"{name}_{i:05}.png", partial(_paint, objects, (seed, i)), (SIDE, SIDE))
            for i, objects in enumerate(scenes)
        ]
        objects = Objects.of(scenes)
        records = make_records(images, objects._replace(masks=partial(_masks, objects)))
        splits[name] = Split(records, label_of_id, is_drawn=True)
    return Dataset("shapes", CLASSES, splits)


def _scenes(rng: np.random.RandomState, count: int) -> list[list[Annotation]]:
    shape = (count, _MAX_OBJECTS)
    wanted = np.arange(_MAX_OBJECTS) < rng.randint(_MAX_OBJECTS + 1, size=(count, 1))
    scale = np.where(wanted, _SMALLEST * (_LARGEST / _SMALLEST) ** rng.rand(*shape), 0)
    scale = np.sort(scale)[:, ::-1]  # large ones are painted first, to hide few others
    stretch = 1.25 ** rng.uniform(-1, 1, shape)
    sides = np.stack([scale * stretch, scale / stretch], axis=-1).round()
    corner = np.floor(rng.rand(*shape, 2) * (SIDE + 1 - sides))
    boxes = np.concatenate([corner, corner + sides], axis=-1).astype(int)
    labels = rng.randint(len(CLASSES), size=shape)
    kept = wanted & _hides_little(boxes)
    return [
        list(map(Annotation, own_boxes[keep].tolist(), own_labels[keep].tolist(), strict=True))
        for own_boxes, own_labels, keep in zip(boxes, labels, kept, strict=True)
    ]


def _hides_little(boxes: Int[np.ndarray, "scenes objects 4"]) -> np.ndarray:
    """Accepts each box in turn unless an earlier one would end up too much covered."""
    allowance = _MAX_HIDDEN * areas(boxes)
    accepted = np.zeros(boxes.shape[:2], bool)
    for index in range(boxes.shape[1]):
        covered = shared_areas(boxes[:, index, None], boxes) * accepted
        accepted[:, index] = (covered <= allowance).all(axis=1)
        allowance -= covered * accepted[:, index, None]
    return accepted


def _paint(objects: list[Annotation], seed: tuple[int, int]) -> Image.Image:
    rng = np.random.RandomState(seed)
    mottle = Image.fromarray(rng.randint(90, size=(4, 4, 3), dtype=np.uint8))
    image = mottle.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(image)

    def colour() -> tuple[int, ...]:
        channels = rng.randint(40, 256, size=3)
        channels[rng.randint(3)] = rng.randint(170, 256)
        return tuple(channels.tolist())

    for x, y, dx, dy in rng.randint([0, 0, -40, -40], [SIDE, SIDE, 41, 41], (6, 4)).tolist():
        pen.line((x, y, x + dx, y + dy), colour())
    for x, y in rng.randint(SIDE, size=(8, 2)).tolist():
        pen.rectangle((x, y, x + 1, y + 1), colour())
    for annotation in objects:
        _draw(pen, annotation.box, annotation.label, colour())
    return image


def _masks(objects: Objects, rows: Int[np.ndarray, " objects"]) -> list[Rle]:
    """What stays visible of each of one image's objects."""
    owners = Image.new("L", (SIDE, SIDE))
    for number, row in enumerate(rows, 1):
        _draw(ImageDraw.Draw(owners), objects.boxes[row].tolist(), objects.labels[row], number)
    return [encoded(np.asarray(owners) == index + 1) for index in range(len(rows))]


def _draw(
    pen: ImageDraw.ImageDraw, box: Sequence[float], label: int, fill: int | tuple[int, ...]
) -> None:
    left, top, right, bottom = np.subtract(box, (0, 0, 1, 1)).astype(int).tolist()  # inclusive
    triangle = [(left, bottom), (right, bottom), ((left + right) // 2, top)]
    draw = (pen.ellipse, pen.rectangle, pen.polygon)[label]
    draw(triangle if label == 2 else (left, top, right, bottom), fill)
