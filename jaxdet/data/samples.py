"""A split's images at their working size, decoded once if they fit in memory."""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from PIL import Image

from jaxdet.data.batching import slots_for, to_images, to_proposals, to_targets
from jaxdet.data.images import Pixels, reduced_by
from jaxdet.data.masks import Placed
from jaxdet.data.record import Record, require_proposals
from jaxdet.data.sizing import Size, Sizing, resize
from jaxdet.data.transforms import Sample
from jaxdet.data.transforms.scene import Scene
from jaxdet.structures import Images, Needs, Targets

CACHE_BYTES = 2**30
_BOXES_ONLY = Needs()


class Samples:
    def __init__(
        self,
        records: Sequence[Record],
        sizing: Sizing,
        cache_bytes: int = CACHE_BYTES,
        needs: Needs = _BOXES_ONLY,
    ) -> None:
        self.records, self.sizing, self.needs = records, sizing, needs
        if needs.proposals:
            require_proposals(records)
        self.most_objects = max(len(record.for_training.boxes) for record in records)
        self._resized = {size: sizing.resized(size) for size in {r.size for r in records}}
        canvases = [sizing.canvas(size) for size in self._resized.values()]
        self.largest_canvas: Size = tuple(np.max(canvases, axis=0).tolist())
        self._fits = sum(3 * math.prod(self._kept_size(r)) for r in records) <= cache_bytes
        self._pixels = cache(self._decode) if self._fits else self._decode
        self._grids = cache(Record.mask_grids) if self._fits else Record.mask_grids

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Sample:
        """With exactly the pixels that prediction makes of the image."""
        size, _, boxes, labels, *_ = self.scene(index)
        return Sample(resize(Image.fromarray(self._pixels(index)), size), boxes, labels)

    def row(self, index: int, is_blank: bool = False) -> tuple[Images, Targets]:
        """As a model takes it, on its own canvas. A blank one reads no pixels."""
        scene = self.scene(index)
        image = Image.new("RGB", scene.size[::-1]) if is_blank else self[index].image
        images = to_images(image, self.sizing.canvas(scene.size))
        proposals = to_proposals(scene.proposals, self.needs.proposals)
        return images._replace(proposals=proposals), to_targets(scene, slots_for(self.most_objects))

    def scene(self, index: int) -> Scene:
        record = self.records[index]
        pixels = partial(self._reduced, index) if self._fits else cache(record.pixels)
        scene = Scene.of(pixels, record.size, *record.for_training)
        if self.needs.masks:
            scene = scene._replace(masks=Placed(self._grids(record), scene.boxes))
        if self.needs.proposals:
            scene = scene._replace(proposals=record.proposals)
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
