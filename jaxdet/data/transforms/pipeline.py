"""Running transforms in turn: ours on scenes, and users' functions on painted samples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

from jaxdet.config import name_of, require
from jaxdet.data.images import read_image, reduced_by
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


Transform = Callable[[Sample, Rng], Sample]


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

    def __call__(self, sample: Sample, rng: Rng) -> Sample:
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
            scene = _scene_of(transform(painted(scene), rng), transform)
    return scene


def most_objects(transforms: Sequence[Transform], count: int) -> int:
    for transform in transforms:
        count = transform.most_objects(count) if hasattr(transform, "most_objects") else count
    return count


def painted(scene: Scene) -> Sample:
    pixels = np.empty((*scene.size, 3), np.uint8)
    paint(scene, pixels)
    return Sample(Image.fromarray(pixels), scene.boxes.copy(), scene.labels.copy())


def require_shares(transform: Any, *fields: str) -> None:
    for field in fields:
        value = getattr(transform, field)
        require(0 <= value <= 1, f"{transform.name}.{field} must be from 0 to 1, not {value}.")


def _another(transforms: Sequence[Transform], context: Context, rng: Rng) -> Scene:
    return apply_all(transforms, context.another(rng), rng, context)


def _scene_of(sample: Any, maker: Transform) -> Scene:
    try:
        image, boxes, labels = sample
        pixels = np.asarray(read_image(image))
        boxes, labels = np.array(boxes, float).reshape(-1, 4), np.array(labels, np.int32)
        if labels.shape != boxes.shape[:1] or not np.isfinite(boxes).all():
            raise ValueError("it needs one label for each box, and finite boxes")
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The transform {name_of(maker)} must give a Sample(image, boxes, labels): {error}"
        ) from None
    height, width, _ = pixels.shape
    scene = Scene.of(partial(reduced_by, pixels), (height, width), boxes, labels)
    return scene.cropped(0, 0, width, height)
