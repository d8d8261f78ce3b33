"""Reading pixels, one way for training, evaluation and prediction: upright, 8-bit RGB."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from jaxdet.errors import UserError

_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)

ImageLike = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Pixels = UInt8[np.ndarray, "height width 3"]


def read_image(source: ImageLike) -> Image.Image:
    """From a path, a file's bytes, a PIL image or an array."""
    if isinstance(source, str | os.PathLike | bytes):
        with _opened(source) as image:
            return _rgb(image)
    if isinstance(source, Image.Image):
        return _rgb(source)
    pixels = np.asarray(source)
    is_image = pixels.ndim >= 2 and pixels.size and pixels.shape[2:] in ((), (1,), (3,), (4,))
    if pixels.dtype != np.uint8 or not is_image:
        raise UserError(
            "An image array must be uint8 of shape [height, width] or [height, width, 1, 3 or 4], "
            f"not {pixels.dtype} {list(pixels.shape)}."
        )
    return _rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def read_pixels(source: ImageLike, reduction: int = 1) -> Pixels:
    """`read_image`'s pixels, averaged in squares whose side is `reduction`: 1, 2, 4 or 8.

    OpenCV reduces an ordinary JPEG as it decodes it, and lets other threads run meanwhile.
    """
    import cv2  # slow to import

    if isinstance(source, str | os.PathLike | bytes):
        with _blaming(source):
            encoded = source if isinstance(source, bytes) else _bytes_of(source)
            image = Image.open(io.BytesIO(encoded))
            if image.format == "JPEG" and image.mode != "CMYK" and _orientation(image) == 1:
                reduced = getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{reduction}", 0)
                flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | reduced
                if (pixels := cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)) is not None:
                    return pixels
    return reduced_by(np.asarray(read_image(source)), reduction)


def reduced_by(pixels: Pixels, reduction: int) -> Pixels:
    import cv2

    if reduction == 1:
        return pixels
    share = 1 / reduction
    return cv2.resize(pixels, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)


def upright_size(source: ImageLike) -> tuple[int, int]:
    """Height and width. Of a file, only the header is read."""
    if not isinstance(source, str | os.PathLike | bytes):
        return read_image(source).size[::-1]
    with _opened(source) as image:
        # Pillow turns TIFFs by itself.
        sideways = _orientation(image) in _SIDEWAYS_ORIENTATIONS and image.format != "TIFF"
        return image.size if sideways else (image.height, image.width)


def _orientation(image: Image.Image) -> int:
    """The base method reads no pixels, as PNG's own would."""
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _bytes_of(path: str | os.PathLike[str]) -> bytes:
    """In few system calls: after each one, a thread waits for its turn in Python."""
    with io.FileIO(path) as file:
        return file.readall()


@contextmanager
def _opened(source: str | os.PathLike[str] | bytes) -> Iterator[Image.Image]:
    with (
        _blaming(source),
        Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image,
    ):
        yield image


@contextmanager
def _blaming(source: str | os.PathLike[str] | bytes) -> Iterator[None]:
    name = f"{len(source)} bytes" if isinstance(source, bytes) else source
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{name}: no such image. Check the path, or restore the file.") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = "of no known format" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(f"{name}: unreadable image ({reason}). Replace or remove it.") from None


def _rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # converting would clip at 255, not rescale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise UserError("32-bit pixels have no fixed range; convert the image to 8 or 16 bits")
    image.info.pop("transparency", None)  # alpha is dropped, in a palette as in a channel
    return image if image.mode == "RGB" else image.convert("RGB")
