"""Labelled boxes drawn on images, and sheets of them."""

import colorsys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from jaxdet.data.masks import pasted
from jaxdet.data.sizing import Sizing
from jaxdet.data.transforms.pipeline import AnySample, MaskedSample

_SIGNATURE = "jaxdet"
_SAVED_AS_NAMED = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_LEGIBLE_SIDE = 384
_GOLDEN_RATIO = 0.618  # spreads any number of hues evenly
_COLUMNS = 4
_MASK_OPACITY = np.uint8(128)


def draw(sample: AnySample, captions: Sequence[str], long_side: int | None = None) -> Image.Image:
    """A copy with the boxes and masks. Small images are enlarged, to keep captions legible."""
    image = sample.image
    picture = Sizing(long_side or max(*image.size, _LEGIBLE_SIDE))(image)
    zoom = (picture.width / image.width, picture.height / image.height) * 2
    pen = ImageDraw.Draw(picture)
    font = _font(max(12, max(picture.size) // 60))
    upright = np.sort(sample.boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)  # a model's may not be
    boxes, colours = upright * zoom, list(map(_colour, sample.labels))
    if isinstance(sample, MaskedSample):
        for grid, box, colour in zip(sample.masks, boxes, colours, strict=True):
            shown = pasted(grid / 255, box, picture.size[::-1]) * _MASK_OPACITY
            picture.paste(colour, mask=Image.fromarray(shown))
    for box, colour, caption in zip(boxes, colours, captions, strict=True):
        pen.rectangle(box.tolist(), outline=colour, width=max(2, max(picture.size) // 400))
        _, _, width, height = pen.textbbox((0, 0), caption, font)
        left, top = min(box[0], picture.width - width - 4), max(box[1] - height - 2, 0)
        pen.rectangle((left, top, left + width + 4, top + height + 2), fill=colour)
        pen.text((left + 2, top), caption, "black", font)
    return picture


def _colour(label: int) -> tuple[int, ...]:
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.55, 1))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's font, which has far more letters than Pillow's."""
    import matplotlib  # slow to import

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def contact_sheet(captioned: Sequence[tuple[AnySample, Sequence[str]]]) -> Image.Image:
    tiles = [draw(*pair, _LEGIBLE_SIDE) for pair in captioned]
    width, height = (max(tile.size[axis] for tile in tiles) + 4 for axis in (0, 1))
    rows = -(-len(tiles) // _COLUMNS)
    sheet = Image.new("RGB", (width * min(_COLUMNS, len(tiles)), height * rows), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % _COLUMNS * width + 2, index // _COLUMNS * height + 2))
    return sheet


def save_drawing(picture: Image.Image, path: Path) -> None:
    """Signs the file, so that it can be told from a user's own image."""
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = _SIGNATURE
    picture.save(path, None if path.suffix.lower() in _SAVED_AS_NAMED else "png", exif=exif)


def is_drawing(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.getexif().get(ExifTags.Base.Software) == _SIGNATURE
    except OSError:
        return False
