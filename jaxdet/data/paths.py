"""Listing the files under a folder."""

import os
from pathlib import Path

from jaxdet.errors import UserError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"),
    *(".jfif", ".mpo", ".avif", ".jp2", ".gif", ".ppm", ".pgm"),
)


def image_files(path: Path) -> list[Path]:
    """The file itself, or the images in a folder."""
    if not path.exists():
        raise UserError(f"{path}: no such image or folder. Check the path.")
    files = list(map(Path, files_under(path, IMAGE_SUFFIXES))) if path.is_dir() else [path]
    if not files:
        raise UserError(f"{path}: the folder has no images ({', '.join(IMAGE_SUFFIXES)}).")
    return files


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Files at any depth, in a fixed order, without hidden files and archive litter.

    They are text, because making a `Path` of each would take most of a large dataset's opening.
    """
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and not ((link := Path(parent, name)).is_symlink() and link.resolve() in visited)
        ]
        found += [
            parent + os.sep + n for n in names if n.lower().endswith(suffixes) and n[0] != "."
        ]
    return sorted(found, key=lambda file: file.replace(os.sep, "\0"))  # as paths sort
