"""Running transforms in turn: ours on scenes, and users' functions on painted samples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from jaxdet.config import name_of, require
from jaxdet.data.images import read_image, reduced_by
from jaxdet.data.masks import GRID_SIDE, Placed
from jaxdet.data.sizing import Size, Sizing
from jaxdet.data.transforms.painting import paint
from jaxdet.data.transforms.scene import Scene
from jaxdet.errors import UserError

Rng = np.random.Generator


class Sample(NamedTuple):
    image: Image.Image
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]

    @property
    def size(self) -> Size:
        return self.image.height, self.image.width


class MaskedSample(NamedTuple):
    """A sample for a model that learns masks. Each is a grid that fills its box, out of 255."""

    image: Image.Image
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]
    masks: UInt8[np.ndarray, "objects side side"]

    @property
    def size(self) -> Size:
        return self.image.height, self.image.width


AnySample = Sample | MaskedSample
Transform = Callable[[Any, Rng], AnySample]


class Context(NamedTuple):
    """What a transform may know of the training around it."""

    sizing: Sizing
    canvas: Size
    progress: float
    another: Callable[[Rng], Scene]  # a random image, after the transforms before this one


class BuiltIn(ABC):
    """A transform that needs no pixels."""

    @abstractmethod
    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene: ...

    def most_objects(self, before: int) -> int:
        """A bound on the objects that it leaves, from which target slots are sized."""
        return before

    def __call__(self, sample: AnySample, rng: Rng) -> AnySample:
        def another(_: Rng) -> Scene:
            raise UserError(f"{type(self).__name__} needs other images. List it in `augment`.")

        context = Context(Sizing(max(sample.size)), sample.size, 0, another)
        return painted(self.apply(_scene_of(sample, self), rng, context))


def apply_all(transforms: Sequence[Transform], scene: Scene, rng: Rng, context: Context) -> Scene:
    for index, transform in enumerate(transforms):
        if isinstance(transform, BuiltIn) and type(transform).__call__ is BuiltIn.__call__:
            another = partial(_another, transforms[:index], context)
            scene = transform.apply(scene, rng, Context(*context[:-1], another))
        else:
            scene = _through(transform, scene, rng)
    return scene


def most_objects(transforms: Sequence[Transform], count: int) -> int:
    for transform in transforms:
        count = transform.most_objects(count) if hasattr(transform, "most_objects") else count
    return count


def painted(scene: Scene) -> AnySample:
    pixels = np.empty((*scene.size, 3), np.uint8)
    paint(scene, pixels)
    return as_sample(
        Image.fromarray(pixels), scene.boxes.copy(), scene.labels.copy(), scene.mask_grids()
    )


def as_sample(
    image: Image.Image, boxes: np.ndarray, labels: np.ndarray, masks: np.ndarray | None
) -> AnySample:
    return (
        Sample(image, boxes, labels) if masks is None else MaskedSample(image, boxes, labels, masks)
    )


def require_shares(transform: Any, *fields: str) -> None:
    for field in fields:
        value = getattr(transform, field)
        require(0 <= value <= 1, f"{transform.name}.{field} must be from 0 to 1, not {value}.")


def _another(transforms: Sequence[Transform], context: Context, rng: Rng) -> Scene:
    return apply_all(transforms, context.another(rng), rng, context)


def _through(function: Transform, scene: Scene, rng: Rng) -> Scene:
    """A user's function may know nothing of masks and proposals, and must not leave them behind."""
    given = painted(scene)
    result = function(given, rng)
    after = _scene_of(result, function)
    is_in_place = after.size == scene.size and np.array_equal(after.boxes, scene.boxes)
    if isinstance(given, MaskedSample) and getattr(result, "masks", given.masks) is given.masks:
        require(
            is_in_place,
            f"The transform {name_of(function)} changed the boxes, and not the sample's `masks`. "
            "Give back new ones, or a copy if they still fill their boxes.",
        )
        after = after._replace(masks=Placed(given.masks, scene.boxes))
    require(
        is_in_place or scene.proposals is None,
        f"The transform {name_of(function)} moves boxes, and proposals cannot follow it. "
        "Use built-in transforms for that.",
    )
    return after._replace(proposals=scene.proposals)


def _scene_of(sample: Any, maker: Transform) -> Scene:
    try:
        image, boxes, labels, *more = sample
        pixels = np.asarray(read_image(image))
        boxes, labels = np.array(boxes, float).reshape(-1, 4), np.array(labels, np.int32)
        if labels.shape != boxes.shape[:1] or not np.isfinite(boxes).all():
            raise ValueError("it needs one label for each box, and finite boxes")
        shape = len(boxes), GRID_SIDE, GRID_SIDE
        if more and (np.shape(more[0]) != shape or np.asarray(more[0]).dtype != np.uint8):
            raise ValueError(f"its masks must be uint8, of shape {shape}")
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The transform {name_of(maker)} must give a Sample(image, boxes, labels): {error}"
        ) from None
    height, width, _ = pixels.shape
    scene = Scene.of(partial(reduced_by, pixels), (height, width), boxes, labels)
    scene = scene._replace(masks=Placed(np.asarray(more[0]), boxes) if more else None)
    return scene.cropped(0, 0, width, height)
