"""One image's annotations, whatever format they came from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from numpy.typing import ArrayLike
from PIL import Image

from jaxdet.data.images import ImageLike, Pixels, read_image, read_pixels, upright_size
from jaxdet.data.masks import GRID_SIDE, Rle, Segmentation, to_grid, to_rle
from jaxdet.errors import UserError, some_of

UNKNOWN_SIZE = (0, 0)
_MAX_OBJECTS = 10_000
_CLIP_TOLERANCE = 0.01  # pixels; less than this is rounding, and is not counted

Source = Path | Callable[[], ImageLike]
# Gives the masks of the objects at these rows. Until it is called, they cost nothing.
MaskSource = Callable[[Int[np.ndarray, " objects"]], Sequence[Segmentation]]


class TrainingObjects(NamedTuple):
    """Boxes clipped to the image, without crowds and empty boxes."""

    boxes: Float[np.ndarray, "kept 4"]
    labels: Int[np.ndarray, " kept"]


@dataclass(frozen=True, eq=False)
class Record:
    """One image and its objects as annotated: xyxy in the upright image's pixels, unclipped."""

    id: int | str
    file_name: str
    source: Source
    size: tuple[int, int]
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]
    areas: Float[np.ndarray, " objects"]
    crowd: Bool[np.ndarray, " objects"]
    difficult: Bool[np.ndarray, " objects"]
    mask_source: Callable[[], Sequence[Segmentation]] | None = None
    proposals: Float[np.ndarray, "proposals 4"] | None = None

    def stored(self) -> ImageLike:
        return self.source if isinstance(self.source, Path) else self.source()

    def image(self) -> Image.Image:
        return read_image(self.stored())

    def pixels(self, reduction: int = 1) -> Pixels:
        return read_pixels(self.stored(), reduction)

    def verify(self) -> None:
        """Checks, from the file's header, that the image is the one that was annotated."""
        if isinstance(self.source, Path) and (found := upright_size(self.source)) != self.size:
            raise UserError(
                f"{self.source}: the image is {found[1]}x{found[0]} when upright (after any EXIF "
                f"rotation), but it was annotated as {self.size[1]}x{self.size[0]}. "
                "Use the image that was annotated, or correct the annotation's size and boxes."
            )

    def segmentations(self) -> Sequence[Segmentation]:
        return self.mask_source() if self.mask_source else [None] * len(self.boxes)

    def masks(self) -> list[Rle | None]:
        try:
            return [to_rle(each, self.size) for each in self.segmentations()]
        except UserError:
            raise
        except (ValueError, TypeError, OverflowError) as error:
            raise UserError(
                f"{self.file_name} has a faulty segmentation: {error}. Correct or remove it."
            ) from None

    def mask_grids(self) -> UInt8[np.ndarray, "kept side side"]:
        """Of the objects `for_training`."""
        (boxes, kept, _), masks = clip(self.boxes, np.array(self.size), self.crowd), self.masks()
        grids = [to_grid(masks[index], boxes[index].tolist()) for index in np.flatnonzero(kept)]
        return np.array(grids, np.uint8).reshape(-1, GRID_SIDE, GRID_SIDE)

    @cached_property
    def for_training(self) -> TrainingObjects:
        boxes, kept, _ = clip(self.boxes, np.array(self.size), self.crowd)
        return TrainingObjects(boxes[kept], self.labels[kept])


def clip(
    boxes: Float[np.ndarray, "n 4"], sizes: Int[np.ndarray, "*n 2"], crowd: Bool[np.ndarray, " n"]
) -> tuple[Float[np.ndarray, "n 4"], Bool[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
    """The boxes within their images, which of them training keeps, and which of those were cut."""
    within = boxes.clip(0, np.where(sizes > 0, sizes, np.inf)[..., [1, 0, 1, 0]]).astype(np.float32)
    kept = (within[:, 2] > within[:, 0]) & (within[:, 3] > within[:, 1]) & ~crowd
    return within, kept, kept & (abs(within - boxes) > _CLIP_TOLERANCE).any(axis=1)


class Annotation(NamedTuple):
    """One object, as a reader finds it."""

    box: Sequence[float]
    label: int
    difficult: bool = False
    crowd: bool = False
    segmentation: Segmentation = None


class Listed(NamedTuple):
    """One image, as a reader finds it."""

    id: int | str
    file_name: str
    source: Source
    size: tuple[int, int]


class Objects(NamedTuple):
    """The objects of many images. An area of 0 stands for that of the box."""

    image: Int[np.ndarray, " objects"]
    boxes: Float[np.ndarray, "objects 4"]
    labels: Int[np.ndarray, " objects"]
    areas: Float[np.ndarray, " objects"]
    crowd: Bool[np.ndarray, " objects"]
    difficult: Bool[np.ndarray, " objects"]
    masks: MaskSource | None = None

    @classmethod
    def of(cls, per_image: Sequence[Sequence[Annotation]]) -> Objects:
        found = [each for own in per_image for each in own]
        masks = [each.segmentation for each in found]
        return cls(
            np.repeat(np.arange(len(per_image)), [len(own) for own in per_image]),
            np.array([each.box for each in found], np.float64).reshape(-1, 4),
            np.array([each.label for each in found], np.int32),
            np.zeros(len(found)),
            np.array([each.crowd for each in found], bool),
            np.array([each.difficult for each in found], bool),
            (lambda rows: [masks[row] for row in rows]) if any(masks) else None,
        )


def make_records(images: Sequence[Listed], objects: Objects) -> list[Record]:
    counts = np.bincount(objects.image, minlength=len(images))
    if counts.max(initial=0) > _MAX_OBJECTS:
        name = images[int(counts.argmax())].file_name
        raise UserError(
            f"{name} has {counts.max()} objects, and the limit is {_MAX_OBJECTS} an image. "
            "Cut it into tiles."
        )
    order = np.argsort(objects.image, kind="stable")
    _, boxes, labels, areas, crowd, difficult = (column[order] for column in objects[:-1])
    areas = np.where(areas == 0, (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), areas)
    return [
        Record(
            *image,
            *(boxes[a:b], labels[a:b], areas[a:b], crowd[a:b], difficult[a:b]),
            objects.masks and partial(objects.masks, order[a:b]),
        )
        for image, (a, b) in zip(images, pairwise([0, *counts.cumsum().tolist()]), strict=True)
    ]


def have_masks(records: Iterable[Record]) -> bool:
    return any(record.mask_source and any(record.segmentations()) for record in records)


def as_proposals(boxes: ArrayLike) -> Float[np.ndarray, "proposals 4"]:
    try:
        proposals = np.array(boxes, np.float32)
        if proposals.size and (proposals.shape[1:] != (4,) or not np.isfinite(proposals).all()):
            raise ValueError(f"these have the shape {proposals.shape}")
    except (ValueError, TypeError) as error:
        raise UserError(f"An image's proposals are rows of 4 finite numbers: {error}.") from None
    return proposals.reshape(-1, 4)


def require_proposals(records: Iterable[Record]) -> None:
    if lacking := [record.file_name for record in records if record.proposals is None]:
        raise UserError(
            f"This model takes proposals, and there are none for {some_of(lacking, 3)}. List them "
            "as `proposals` in a COCO file's images, or use `dataset.with_proposals`."
        )
