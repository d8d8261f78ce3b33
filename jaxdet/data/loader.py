"""The endless stream of training batches."""

import math
import weakref
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxdet import machine
from jaxdet.config import require
from jaxdet.data.batching import slots_for, stack, to_proposals, to_targets
from jaxdet.data.samples import Samples
from jaxdet.data.sampling import Repeats
from jaxdet.data.transforms.painting import paint
from jaxdet.data.transforms.pipeline import Context, Rng, Transform, apply_all, most_objects
from jaxdet.data.transforms.scene import Scene
from jaxdet.structures import Images, Targets

_ROUNDS = 10**9  # grain cannot slice an infinite dataset in batches of one
_MAX_WORKERS = 16
_PREFETCH_BYTES = 2**31
_UNKNOWN_GROWTH = (
    "A transform added boxes, and several processes must know how many in advance. "
    "Give it a bound, as in `my_transform.most_objects = lambda before: 2 * before`."
)


class Batch(NamedTuple):
    images: Images
    targets: Targets
    indices: np.ndarray  # which records these are


@dataclass(frozen=True)
class Loader:
    """Shuffled, augmented batches on one canvas. Each depends only on the seed and its step."""

    samples: Samples
    augment: Sequence[Transform]
    batch_size: int
    seed: int
    repeat_threshold: float | None = None
    progress_at: Callable[[int], float] = lambda step: 0.0
    workers: int | None = None
    _spare: list[memoryview] = field(default_factory=list, init=False)

    def batches(self, first_step: int = 0, share: int = 0, shares: int = 1) -> Generator[Batch]:
        """Of each batch, one of `shares` equal runs of rows. No other image is read."""
        import cv2
        import grain  # slow to import, and only training needs it

        cv2.setNumThreads(0)  # its own threads would spin on the cores that the workers use
        repeats = Repeats(self.samples.records, self.repeat_threshold)

        def draw(number: int, place: int) -> tuple[int, int]:
            return number // self.batch_size, repeats.image_at(number // len(repeats), place)

        # grain shuffles each round with seed + round, so neighbouring seeds would share orders.
        order_seed, augment_seed = (
            np.random.SeedSequence(self.seed).generate_state(2) // 2
        ).tolist()
        places = grain.MapDataset.range(len(repeats)).shuffle(order_seed).repeat(_ROUNDS)
        scenes = places.map_with_index(draw).random_map(self._augmented, seed=augment_seed)
        rows, painted = self.batch_size // shares, partial(self._painted, may_grow=shares == 1)
        batches = scenes.batch(rows, batch_fn=painted)[first_step * shares + share :: shares]
        workers = self.workers or self._affordable_workers(rows)
        options = grain.ReadOptions(num_threads=workers, prefetch_buffer_size=workers + 2)
        stream = iter(batches.to_iter_dataset(options))
        try:
            yield from stream
        finally:
            stream.close()

    def _affordable_workers(self, rows: int) -> int:
        batch_bytes = 3 * rows * math.prod(self.samples.largest_canvas)
        return max(1, min(machine.cores(), _MAX_WORKERS, _PREFETCH_BYTES // batch_bytes))

    def _augmented(self, drawn: tuple[int, int], rng: Rng) -> tuple[int, Scene]:
        (step, index), samples, canvas = drawn, self.samples, self.samples.largest_canvas
        context = Context(samples.sizing, canvas, self.progress_at(step), self._any_scene)
        scene = apply_all(self.augment, samples.scene(index), rng, context)
        too_large = scene.size[0] > canvas[0] or scene.size[1] > canvas[1]
        return index, scene.fitted(canvas) if too_large else scene

    def _any_scene(self, rng: Rng) -> Scene:
        return self.samples.scene(int(rng.integers(len(self.samples))))

    def _painted(self, rows: Sequence[tuple[int, Scene]], may_grow: bool) -> Batch:
        indices, scenes = zip(*rows, strict=True)
        pixels = self._blank((len(rows), *self.samples.largest_canvas, 3))
        for scene, canvas in zip(scenes, pixels, strict=True):
            paint(scene, canvas)
        slots = slots_for(most_objects(self.augment, self.samples.most_objects))
        while slots < max(len(scene.boxes) for scene in scenes):  # a user's function added boxes
            require(may_grow, _UNKNOWN_GROWTH)
            slots *= 2
        arrays: Any = pixels, np.array([scene.size for scene in scenes], np.int32)
        proposals = [to_proposals(s.proposals, self.samples.needs.proposals) for s in scenes]
        images = Images(*arrays)._replace(proposals=stack(proposals))
        return Batch(images, stack([to_targets(s, slots) for s in scenes]), np.array(indices))

    def _blank(self, shape: tuple[int, ...]) -> np.ndarray:
        """Reuses the memory of batches that nothing refers to, since fresh pages are slow."""
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = np.empty(math.prod(shape), np.uint8).data
        owner = np.frombuffer(memory, np.uint8)
        weakref.finalize(owner, self._spare.append, memory)
        owner.fill(0)
        return owner.reshape(shape)
