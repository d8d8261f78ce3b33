"""Reading pixels, one way for training, evaluation and prediction: upright, 8-bit RGB."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from jaxdet.errors import UserError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray


def read_image(source: ImageLike) -> Image.Image:
    if isinstance(source, str | os.PathLike):
        with _opened(Path(source)) as image:
            return _rgb(image)
    if isinstance(source, Image.Image):
        return _rgb(source)
    pixels = np.asarray(source)
    is_image = pixels.ndim >= 2 and pixels.size and pixels.shape[2:] in ((), (3,), (4,))
    if pixels.dtype != np.uint8 or not is_image:
        raise UserError(
            "An image array must be uint8 of shape [height, width] or [height, width, 3 or 4], "
            f"not {pixels.dtype} {list(pixels.shape)}."
        )
    return _rgb(Image.fromarray(pixels))


def upright_size(path: Path) -> tuple[int, int]:
    """Height and width, read from the header."""
    with _opened(path) as image:
        # The base method reads no pixels, as PNG's own would. Pillow turns TIFFs by itself.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        sideways = orientation in _SIDEWAYS_ORIENTATIONS and image.format != "TIFF"
        return image.size if sideways else (image.height, image.width)


def image_files(path: Path) -> list[Path]:
    """The file itself, or the images in a folder."""
    if not path.exists():
        raise UserError(f"{path}: no such image or folder. Check the path.")
    files = files_under(path, IMAGE_SUFFIXES) if path.is_dir() else [path]
    if not files:
        raise UserError(f"{path}: the folder has no images ({', '.join(IMAGE_SUFFIXES)}).")
    return files


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Files at any depth, in a fixed order, without hidden files and archive litter."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and not ((link := Path(parent, name)).is_symlink() and link.resolve() in visited)
        ]
        found += [Path(parent, n) for n in names if n.lower().endswith(suffixes) and n[0] != "."]
    return sorted(found)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError:
        raise UserError(f"{path}: no such image. Check the path, or restore the file.") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{path}: unreadable image ({error}). Replace or remove it.") from None


def _rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # converting would clip at 255, not rescale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise UserError("32-bit pixels have no fixed range; convert the image to 8 or 16 bits")
    return image if image.mode == "RGB" else image.convert("RGB")
