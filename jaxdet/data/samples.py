"""A split's images at their working size, decoded once if they fit in memory."""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from PIL import Image

from jaxdet.data.images import Pixels, reduced_by
from jaxdet.data.record import Record
from jaxdet.data.sizing import Size, Sizing, resize
from jaxdet.data.transforms import Sample
from jaxdet.data.transforms.scene import Scene

CACHE_BYTES = 2**30


class Samples:
    def __init__(
        self, records: Sequence[Record], sizing: Sizing, cache_bytes: int = CACHE_BYTES
    ) -> None:
        self.records, self.sizing = records, sizing
        self.most_objects = max(len(record.for_training.boxes) for record in records)
        self._resized = {size: sizing.resized(size) for size in {r.size for r in records}}
        canvases = [sizing.canvas(size) for size in self._resized.values()]
        self.largest_canvas: Size = tuple(np.max(canvases, axis=0).tolist())
        self._fits = sum(3 * math.prod(self._kept_size(r)) for r in records) <= cache_bytes
        self._pixels = cache(self._decode) if self._fits else self._decode

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Sample:
        """With exactly the pixels that prediction makes of the image."""
        size, _, boxes, labels = self.scene(index)
        return Sample(resize(Image.fromarray(self._pixels(index)), size), boxes, labels)

    def scene(self, index: int) -> Scene:
        record = self.records[index]
        pixels = partial(self._reduced, index) if self._fits else cache(record.pixels)
        scene = Scene.of(pixels, record.size, *record.for_training)
        if self._fits:
            scene = scene._replace(layers=(scene.layers[0]._replace(size=self._kept_size(record)),))
        return scene.resized(self._resized[record.size])

    def _kept_size(self, record: Record) -> Size:
        """Enlarging waits until the image is used."""
        return min(record.size, self._resized[record.size])

    def _decode(self, index: int) -> Pixels:
        record = self.records[index]
        return np.asarray(resize(record.image(), self._kept_size(record)))

    def _reduced(self, index: int, reduction: int) -> Pixels:
        return reduced_by(self._pixels(index), reduction)
