"""One image's annotations, whatever format they came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from jaxdet.data.images import read_image, upright_size
from jaxdet.errors import UserError

_MAX_OBJECTS = 10_000
_CLIP_TOLERANCE = 0.01  # pixels; less than this is rounding, and is not counted


class TrainingObjects(NamedTuple):
    """Boxes clipped to the image, without crowds and empty boxes."""

    boxes: Float[np.ndarray, "kept 4"]
    labels: Int[np.ndarray, " kept"]
    clipped: int


@dataclass(frozen=True, eq=False)
class Record:
    """One image and its objects as annotated: xyxy in the upright image's pixels, unclipped."""

    id: int | str
    file_name: str
    source: Path | Callable[[], Image.Image]
    size: tuple[int, int]
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]
    areas: Float[np.ndarray, " objects"]
    crowd: Bool[np.ndarray, " objects"]
    difficult: Bool[np.ndarray, " objects"]

    def image(self) -> Image.Image:
        return read_image(self.source) if isinstance(self.source, Path) else self.source()

    def verify(self) -> None:
        """Checks, from the file's header, that the image is the one that was annotated."""
        if isinstance(self.source, Path) and (found := upright_size(self.source)) != self.size:
            raise UserError(
                f"{self.source}: the image is {found[1]}x{found[0]} when upright (after any EXIF "
                f"rotation), but it was annotated as {self.size[1]}x{self.size[0]}. "
                "Use the image that was annotated, or correct the annotation's size and boxes."
            )

    @cached_property
    def for_training(self) -> TrainingObjects:
        boxes = self.boxes.clip(0, self.size[::-1] * 2).astype(np.float32)
        kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1) & ~self.crowd
        clipped = (abs(boxes - self.boxes) > _CLIP_TOLERANCE).any(axis=1)
        return TrainingObjects(boxes[kept], self.labels[kept], int(clipped[kept].sum()))


class Annotation(NamedTuple):
    """One object, as a reader finds it."""

    box: Sequence[float]
    label: int
    area: float | None = None
    crowd: bool = False
    difficult: bool = False


def make_record(
    id: int | str,
    file_name: str,
    source: Path | Callable[[], Image.Image],
    size: tuple[int, int],
    objects: Sequence[Annotation],
) -> Record:
    if len(objects) > _MAX_OBJECTS:
        raise UserError(
            f"{file_name} has {len(objects)} objects, and the limit is {_MAX_OBJECTS} an image. "
            "Cut it into tiles."
        )
    box_areas = ((o.box[2] - o.box[0]) * (o.box[3] - o.box[1]) for o in objects)
    areas = [area if o.area is None else o.area for o, area in zip(objects, box_areas, strict=True)]
    return Record(
        id,
        file_name,
        source,
        size,
        boxes=np.array([o.box for o in objects], np.float64).reshape(-1, 4),
        labels=np.array([o.label for o in objects], np.int32),
        areas=np.array(areas, np.float64),
        crowd=np.array([o.crowd for o in objects], bool),
        difficult=np.array([o.difficult for o in objects], bool),
    )
