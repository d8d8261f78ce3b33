"""From records to padded arrays, and the endless stream of training batches."""

import math
from collections.abc import Generator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxdet.data.record import Record
from jaxdet.data.sizing import Size, Sizing
from jaxdet.data.transforms import Sample, Transform
from jaxdet.structures import Images, Targets

_CACHE_BYTES = 2**30
_SLOT_MULTIPLE = 8
_THREADS = 4
_EPOCHS = 10**9  # grain cannot slice an infinite dataset in batches of one


class Batch(NamedTuple):
    images: Images
    targets: Targets
    indices: np.ndarray  # which records these are


def load_sample(record: Record, sizing: Sizing) -> Sample:
    boxes, labels, _ = record.for_training
    return Sample(record.image(), boxes, labels).resized(sizing.resized(record.size))


def slots_for(records: Sequence[Record]) -> int:
    """Enough target slots for the most crowded image."""
    most = max(len(record.for_training.boxes) for record in records)
    return math.ceil(max(most, 1) / _SLOT_MULTIPLE) * _SLOT_MULTIPLE


def verify(records: Sequence[Record]) -> None:
    """Finds missing, foreign and wrongly sized images before any time goes into them."""
    for record in records:
        record.verify()


def to_images(image: Image.Image, canvas: Size) -> Images:
    pixels = np.zeros((*canvas, 3), np.uint8)
    pixels[: image.height, : image.width] = np.asarray(image)
    arrays: Any = pixels, np.array([image.height, image.width], np.int32)
    return Images(*arrays)


def to_arrays(sample: Sample, canvas: Size, slots: int) -> tuple[Images, Targets]:
    count = len(sample.boxes)
    if count > slots:
        raise ValueError(f"A transform left {count} boxes, but the data has at most {slots}.")
    boxes, labels = np.zeros((slots, 4), np.float32), np.zeros(slots, np.int32)
    boxes[:count], labels[:count] = sample.boxes, sample.labels
    targets: Any = boxes, labels, np.arange(slots) < count
    return to_images(sample.image, canvas), Targets(*targets)


def stack(rows: Sequence[Any]) -> Any:
    """Stacks named tuples of arrays, field by field."""
    if isinstance(rows[0], tuple):
        fields = map(stack, zip(*rows, strict=True))
        return type(rows[0])(*fields) if hasattr(rows[0], "_fields") else tuple(fields)
    return np.stack(rows)


class Samples:
    """Records' images at their size. Each is decoded only once, if all fit in memory."""

    def __init__(self, records: Sequence[Record], sizing: Sizing) -> None:
        self.records, self.sizing, self.slots = records, sizing, slots_for(records)
        canvases = [sizing.canvas(sizing.resized(record.size)) for record in records]
        self.largest_canvas: Size = tuple(np.max(canvases, axis=0).tolist())
        # Pillow holds four bytes a pixel.
        fits = 4 * math.prod(self.largest_canvas) * len(records) <= _CACHE_BYTES
        self._load = cache(load_sample) if fits else load_sample

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Sample:
        """Shared with later readers, so copy it before changing it."""
        return self._load(self.records[index], self.sizing)


def training_batches(
    samples: Samples, augment: Sequence[Transform], batch_size: int, seed: int, first_step: int = 0
) -> Generator[Batch, None, None]:
    """Shuffled, augmented batches on one canvas. Each depends only on the seed and its step."""
    import grain  # slow to import, and only training needs it

    height, width = canvas = samples.largest_canvas

    def prepare(index: int, rng: np.random.Generator) -> Batch:
        image, boxes, labels = samples[index]
        sample = Sample(image.copy(), boxes.copy(), labels.copy())
        for transform in augment:
            sample = transform(sample, rng)
        if sample.image.height > height or sample.image.width > width:
            sample = sample.fitted(canvas)
        return Batch(*to_arrays(sample, canvas, samples.slots), np.array(index))

    # grain shuffles each epoch with seed + epoch, so neighbouring seeds would share their orders.
    order_seed, augment_seed = (np.random.SeedSequence(seed).generate_state(2) // 2).tolist()
    indices = grain.MapDataset.range(len(samples)).shuffle(order_seed).repeat(_EPOCHS)
    batches = indices.random_map(prepare, seed=augment_seed).batch(batch_size, batch_fn=stack)
    options = grain.ReadOptions(num_threads=_THREADS, prefetch_buffer_size=_THREADS)
    stream = iter(batches[first_step:].to_iter_dataset(options))
    try:
        yield from stream
    finally:
        stream.close()
