"""Makes an easy dataset of large objects, by cropping closely around the chess set's pieces.

usage: python scripts/make_large_objects.py CHESS OUT

A piece spans 45% to 90% of its crop, and every other crop lies on its side. Classes are colours.
"""

import sys

import numpy as np
from PIL import Image

from jaxdet.data import Record, Sequences, open_dataset, write_coco

SIZE, COUNTS = (480, 400), {"train": 170, "val": 40}


def crop(record: Record, names: list[str], turned: bool, rng: np.random.Generator) -> tuple:
    boxes, labels = record.for_training
    chosen = boxes[rng.integers(len(boxes))]
    scale = rng.uniform(0.45, 0.9) * min(SIZE / (chosen[2:] - chosen[:2]))
    corner = chosen[:2] - rng.random(2) * (np.divide(SIZE, scale) - chosen[2:] + chosen[:2])
    window = [*corner, *corner + np.divide(SIZE, scale)]
    image = record.image().transform(SIZE, Image.Transform.EXTENT, window, Image.Resampling.BICUBIC)
    whole = (boxes - np.tile(corner, 2)) * scale
    shown = whole.clip(0, SIZE * 2)
    kept = (shown[:, 2:] - shown[:, :2]).prod(1) > 0.3 * (whole[:, 2:] - whole[:, :2]).prod(1)
    if turned:
        image, shown = image.transpose(Image.Transpose.TRANSPOSE), shown[:, [1, 0, 3, 2]]
    return image, shown[kept], ["white" if "white" in names[i] else "black" for i in labels[kept]]


if __name__ == "__main__":
    chess, rng, splits = open_dataset(sys.argv[1]), np.random.default_rng(0), {}
    names = [category.name for category in chess.classes]
    for split, count in COUNTS.items():
        records = [record for record in chess.split(split).records if len(record.boxes)][:count]
        splits[split] = [crop(record, names, i % 2 == 1, rng) for i, record in enumerate(records)]
    write_coco(open_dataset(Sequences(**splits)), sys.argv[2])
