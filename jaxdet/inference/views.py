"""From a user's images to what a model sees, and from its detections back."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from PIL import Image

from jaxdet import machine
from jaxdet.data import Category
from jaxdet.data.images import ImageLike, read_image
from jaxdet.data.paths import image_files
from jaxdet.data.sizing import Size
from jaxdet.errors import UserError
from jaxdet.evaluation import Prediction
from jaxdet.inference.tiling import Tiling
from jaxdet.structures import Detections, Images

_MOST_READERS = 8


class Plan(NamedTuple):
    """One image's views, as xyxy. The first is all of it. A bad image has none, and an `error`."""

    source: ImageLike
    views: Int[np.ndarray, "views 4"]
    error: str | None = None


def files_at(path: Path) -> list[Path]:
    """A missing file is listed too, to be reported in its turn."""
    return image_files(path) if os.path.isdir(path) else [path]  # noqa: PTH112


def each_image(images: ImageLike | Iterable[ImageLike]) -> Iterator[ImageLike]:
    if isinstance(images, str | os.PathLike):
        yield from files_at(Path(images))
    elif (
        not isinstance(images, Iterable)
        or isinstance(images, bytes)
        or getattr(images, "ndim", 4) != 4
    ):
        yield images  # type: ignore[misc]
    else:
        for image in images:
            yield from each_image(image)


def planned(
    sources: Iterable[ImageLike], prepare: Callable[[Image.Image], Images], tiling: Tiling | None
) -> Iterator[tuple[Plan, Iterable[Images]]]:
    """Threads read a few images ahead. One that is to be tiled is large, so it is held alone."""

    def plan(source: ImageLike, copy: Image.Image | None) -> tuple[Plan, Iterable[Images]]:
        try:
            image = copy or read_image(source)
        except UserError as error:
            return Plan(source, np.zeros((0, 4), int), str(error)), ()
        tiles = tiling.tiles(image.height, image.width) if tiling else np.zeros((0, 4), int)
        views = np.vstack([(0, 0, *image.size), tiles])
        if not len(tiles):
            return Plan(source, views), [prepare(image)]
        crops = (image.crop(view) if index else image for index, view in enumerate(views.tolist()))
        return Plan(source, views), map(prepare, crops)

    readers = min(machine.cores(), _MOST_READERS)
    with ThreadPoolExecutor(readers) as pool:
        ahead: deque[Future] = deque()
        for source in sources:
            # A camera may fill the same array again, so it is copied before the next is asked for.
            copy = None if isinstance(source, str | os.PathLike | bytes) else read_image(source)
            ahead.append(pool.submit(plan, source, copy))
            if tiling or len(ahead) > readers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def to_prediction(
    detections: Detections, resized: Size, original: Size, classes: tuple[Category, ...]
) -> Prediction:
    """One image's detections, best first, in and within the original image."""
    boxes, scores, labels, valid = map(np.asarray, detections[:4])
    boxes = (boxes * np.tile(np.divide(original, resized)[::-1], 2)).clip(0, original[::-1] * 2)
    order = np.argsort(-scores, kind="stable")
    sound = valid & np.isfinite(boxes).all(axis=1)
    grids = None if detections.masks is None else np.asarray(detections.masks)
    found = Prediction(boxes, scores, labels, classes, mask_grids=grids, size=original)
    return found.select(order[sound[order]])
