"""How large an image is made, and which canvas it lands on. Both follow from the image alone."""

import math
from dataclasses import dataclass

from PIL import Image

from jaxdet.config import part, require

Size = tuple[int, int]  # height, width

_MAX_SIDE = 8192
_CANVAS_MULTIPLE = 32
_CANVAS_SHARES = (0.6, 0.8, 1.0)


@part
@dataclass(frozen=True)
class Sizing:
    """Scales an image, keeping its shape, as far as both limits on its sides allow.

    To `stretch` is to make it a square of `long_side` instead, as some published models need.
    Some also need the `bicubic` filter, where the usual one is bilinear.
    """

    long_side: int
    short_side: int | None = None
    stretch: bool = False
    bicubic: bool = False

    def __post_init__(self) -> None:
        for name, side in {"image_size": self.long_side, "short_side": self.short_side}.items():
            require(side is None or side > 0, f"{name} must be above 0, not {side}.")
        require(self.long_side <= _MAX_SIDE, f"image_size is at most {_MAX_SIDE}.")

    def resized(self, size: Size) -> Size:
        if self.stretch:
            return self.long_side, self.long_side
        scale = min(self.long_side / max(size), (self.short_side or self.long_side) / min(size))
        # Rounded as DETR's own preprocessing rounds.
        short, long = max(1, round(min(size) * scale)), int(max(size) * scale + 1e-6)
        return (short, long) if size[0] < size[1] else (long, short)

    def canvas(self, resized: Size) -> Size:
        """Each side takes one of three lengths, so that few shapes are ever compiled."""
        lengths = [_round_up(share * self.long_side) for share in _CANVAS_SHARES]
        height, width = (min(length for length in lengths if length >= side) for side in resized)
        return height, width

    def canvases(self) -> list[Size]:
        """All that an image can land on."""
        long = 4 * self.long_side
        wide = {self.canvas(self.resized((short, long))) for short in range(1, long + 1)}
        return sorted(wide | {(width, height) for height, width in wide})

    def __call__(self, image: Image.Image) -> Image.Image:
        size = self.resized((image.height, image.width))
        return (
            image.resize(size[::-1], Image.Resampling.BICUBIC)
            if self.bicubic
            else resize(image, size)
        )


def resize(image: Image.Image, size: Size) -> Image.Image:
    return image.resize(size[::-1], Image.Resampling.BILINEAR)


def _round_up(length: float) -> int:
    return math.ceil(round(length) / _CANVAS_MULTIPLE) * _CANVAS_MULTIPLE
