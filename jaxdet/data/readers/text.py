"""One text file an image, whose rows begin with a class name: KITTI, or a name and four numbers."""

from collections import Counter
from pathlib import Path

import numpy as np

from jaxdet.data.dataset import Dataset, split_name
from jaxdet.data.readers.conventions import from_either
from jaxdet.data.readers.files import blaming, fields, is_number, numbers, read_lines
from jaxdet.data.readers.folder import Folder
from jaxdet.data.readers.label_files import label_files
from jaxdet.data.readers.pages import Named, Page, assemble, by_folder
from jaxdet.data.record import UNKNOWN_SIZE
from jaxdet.errors import UserError

_KITTI_NUMBERS, _KITTI_BOX = 14, slice(3, 7)


def read_kitti(folder: Folder) -> Dataset | None:
    pages = _pages(folder, _KITTI_NUMBERS)
    left_out: Counter[str] = Counter()
    for page in pages.values():
        kept = [
            o._replace(box=o.box[_KITTI_BOX]) for o in page.objects if o.name.lower() != "dontcare"
        ]
        left_out["DontCare regions"] += len(page.objects) - len(kept)
        page.objects[:] = kept
    splits = _listed_splits(folder, pages) or by_folder(folder, pages)
    return assemble(folder, splits, (), left_out) if pages else None


def read_plain(folder: Folder) -> Dataset | None:
    pages = _pages(folder, 4)
    if not pages:
        return None
    rows = np.array([[*found.box, *page.size] for page in pages.values() for found in page.objects])
    boxes = iter(from_either(rows[:, :4], rows[:, 4:], folder.layout, next(iter(pages))).tolist())
    for page in pages.values():
        page.objects[:] = [found._replace(box=next(boxes)) for found in page.objects]
    return assemble(folder, by_folder(folder, pages))


def _pages(folder: Folder, count: int) -> dict[Path, Page]:
    """Each object's `box` holds all the numbers of its row."""

    def is_row(row: list[str]) -> bool:
        return (
            len(row) > count
            and not is_number(row[-count - 1])
            and all(map(is_number, row[-count:]))
        )

    pages = {}
    for path, image in label_files(folder, is_row).items():
        objects = []
        for number, line in read_lines(path):
            with blaming(path, f", line {number}"):
                row = fields(line)
                difficult = row[-1].lower() == "difficult" and bool(row.pop())
                if not is_row(row):
                    raise ValueError(f"a row must be a class name and {count} numbers")
                values = numbers(row[-count:], "a row")
                objects.append(Named(" ".join(row[:-count]), values, difficult))
        size = folder.size_of(image) if image else UNKNOWN_SIZE
        pages[path] = Page(image or path.with_suffix(".png"), size, objects)
    return pages


def _listed_splits(folder: Folder, pages: dict[Path, Page]) -> dict[str, list[Page]]:
    """`ImageSets` divides KITTI's labelled images. Its test list is of their namesakes."""
    by_stem, splits = {path.stem: page for path, page in pages.items()}, {}
    for listing in folder.companions(".txt") if pages else ():
        split = split_name(listing.stem)
        if listing.parent.name.lower() == "imagesets" and split in ("train", "val"):
            names = dict.fromkeys(line for _, line in read_lines(listing))
            if absent := [name for name in names if name not in by_stem]:
                raise UserError(f"{listing}: '{absent[0]}' has no label file. Remove the line.")
            splits[split] = [by_stem[name] for name in names]
    return splits
