"""Loading and augmenting JPEG files, beside a DataLoader with torchvision's transforms.

The photographs are the COCO images under JAXDET_TEST_DATA. The peer decodes to tensors, stays in
uint8, pads only to the largest image of a batch, and writes its batches into shared memory.
"""

import os
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torchvision import io, tv_tensors
from torchvision.transforms import v2

from benchmarks.common import print_header, print_row
from jaxdet import data, machine
from jaxdet.data.loader import Loader
from jaxdet.data.samples import CACHE_BYTES, Samples

BATCH, BATCHES_A_CORE, ROUNDS = 8, 40, 3


class CropWithin(v2.Transform):
    """A random window with sides in a range, as far as the image allows, without padding."""

    def __init__(self, least: int, most: int) -> None:
        super().__init__()
        self.limits = least, most

    def make_params(self, inputs: list) -> dict:
        size = v2.query_size(inputs)
        sides = [
            np.random.randint(min(self.limits[0], n), min(self.limits[1], n) + 1) for n in size
        ]
        return {
            "window": [np.random.randint(a - b + 1) for a, b in zip(size, sides, strict=True)]
            + sides
        }

    def transform(self, item: object, params: dict) -> object:
        return v2.functional.crop(item, *params["window"])


def long_side(side: int) -> v2.Transform:
    return v2.Resize(None, max_size=side)


SCALES = v2.RandomShortestSize(list(range(480, 801, 32)), 1333)
CROP = v2.Compose([v2.RandomShortestSize([400, 500, 600]), CropWithin(384, 600), SCALES])
SHRINK = v2.RandomChoice([long_side(side) for side in range(256, 321)])
# Each has our sizing and transforms, and then the peer's transforms. All also flip.
PIPELINES = {
    "DETR's scales and crop, 1333 px": (
        data.Sizing(1333, 800),
        [data.DetrMultiScale()],
        [v2.RandomChoice([SCALES, CROP])],
    ),
    "Large-scale jitter, 1024 px": (
        data.Sizing(1024),
        [data.LargeScaleJitter()],
        [v2.ScaleJitter((1024, 1024)), CropWithin(1024, 1024)],
    ),
    "Colour, zoom-out, IoU crop, 640 px": (
        data.Sizing(640),
        [data.ZoomOut(), data.IouCrop(), data.ColorJitter()],
        [
            v2.RandomZoomOut(),
            v2.RandomIoUCrop(),
            long_side(640),
            v2.ColorJitter(0.2, 0.2, 0.4, 0.02),
        ],
    ),
    "Shrinking, 320 px": (data.Sizing(320), [data.RandomResize(0.8)], [SHRINK]),
}


class Photographs(torch.utils.data.Dataset):
    def __init__(self, records: Sequence[data.Record], transforms: list) -> None:
        self.records = records
        last = [v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()]
        self.transform = v2.Compose(transforms + last)

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> tuple:
        record = self.records[index % len(self.records)]
        image = tv_tensors.Image(io.decode_image(str(record.source), "RGB"))
        boxes, labels = map(torch.tensor, record.for_training)
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=record.size)
        return self.transform(image, {"boxes": boxes, "labels": labels})


def collate(rows: list) -> tuple:
    shape = (len(rows), *np.max([image.shape for image, _ in rows], axis=0).tolist())
    storage = torch.UntypedStorage._new_shared(int(np.prod(shape)))  # as `default_collate` does
    pixels = torch.empty(0, dtype=torch.uint8).set_(storage).view(shape)
    for canvas, (image, _) in zip(pixels, rows, strict=True):
        canvas[:, : image.shape[1], : image.shape[2]] = image
    return pixels, [{key: value.numpy() for key, value in target.items()} for _, target in rows]


def images_a_second(batches: Iterator) -> float:
    """After a start in which the workers come up and their queues drain."""
    count = BATCHES_A_CORE * machine.cores()
    sum(1 for _ in islice(batches, count // 4))
    start = time.perf_counter()
    return BATCH * sum(1 for _ in islice(batches, count)) / (time.perf_counter() - start)


def run(rng: np.random.Generator) -> None:
    if "JAXDET_TEST_DATA" not in os.environ:
        print("\nThe loader is not timed: JAXDET_TEST_DATA does not name the real datasets.")
        return
    records = (
        data.open_dataset(Path(os.environ["JAXDET_TEST_DATA"], "coco_val2017_74")).split().records
    )
    print_header(
        "Images a second", "DataLoader", "jaxdet", "Ratio", "jaxdet, decoded once", "Ratio"
    )
    for name, (sizing, ours, theirs) in PIPELINES.items():
        turns = []
        for _ in range(ROUNDS):
            peer = torch.utils.data.DataLoader(
                Photographs(records, theirs), BATCH, num_workers=machine.cores(), collate_fn=collate
            )
            rates = [images_a_second(iter(peer))]
            for cache_bytes in (0, CACHE_BYTES):
                samples, seed = Samples(records, sizing, cache_bytes), int(rng.integers(2**31))
                loader = Loader(samples, [*ours, data.RandomFlip()], BATCH, seed)
                with closing(loader.batches()) as batches:
                    rates.append(images_a_second(batches))
            turns.append(rates)
        peer, cold, warm = map(statistics.median, zip(*turns, strict=True))
        print_row(
            name,
            f"{peer:.0f}",
            f"{cold:.0f}",
            f"{cold / peer:.1f}x",
            f"{warm:.0f}",
            f"{warm / peer:.1f}x",
        )
