"""CSV: a row for each box, in one file or in several."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from jaxdet.data.boxes import from_cxcywh
from jaxdet.data.dataset import Dataset, split_name
from jaxdet.data.readers import conventions
from jaxdet.data.readers.choosing import choose
from jaxdet.data.readers.folder import Folder
from jaxdet.data.readers.pages import Named, Page, assemble
from jaxdet.data.readers.table import Table, parse
from jaxdet.errors import UserError
from jaxdet.terminal import note

_MAX_FRACTION = 1.1
_STRAY_SHARE = 0.02  # of boxes, which may leave their image by mistake

Splits = dict[str, dict[Path, Page]]


def read(folder: Folder) -> Dataset | None:
    """Files are joined, unless they repeat each other's images: then they are rival readings.

    The first reading is that of files with splits, and `csv:` asks for it.
    """
    readings: dict[Path, Splits] = {}
    for path, splits in sorted(_files(folder).items(), key=lambda file: "" in file[1]):
        joined = next((own for own in readings.values() if _complement(own, splits)), None)
        for name, pages in splits.items():
            (joined or readings.setdefault(path, {})).setdefault(name or "train", {}).update(pages)
    datasets = {
        f"csv:{folder.given}" if index == 0 else str(path): assemble(
            folder, {name: list(own.values()) for name, own in splits.items()}
        )
        for index, (path, splits) in enumerate(readings.items())
    }
    if not datasets or folder.kind == "csv":
        return next(iter(datasets.values()), None)
    return choose(folder.given, datasets)


def _files(folder: Folder) -> dict[Path, Splits]:
    is_named = folder.given.is_file()
    found, faults = {}, []
    for path in folder.annotations(".csv", ".tsv", *[".txt"] * is_named):
        table = parse(path)
        if table and table.rows and (is_named or not _holds_detections(table)):
            try:
                found[path] = _splits(folder, table)
            except conventions.AmbiguousLayoutError as error:
                faults.append((error, {name.lower() for name in table.texts("image")}))
    known = {
        name.lower() for own in found.values() for i in _images(own) for name in (i.name, i.stem)
    }
    for fault, images in faults:
        if not images <= known:
            raise fault
        note(f"Passing over a file whose images other files describe. {fault}")
    return found


def _holds_detections(table: Table) -> bool:
    """Open Images' truth has a confidence too, which is always 1."""
    return not set(table.texts("score")) <= {"", "1", "1.0"}


def _images(splits: Splits) -> set[Path]:
    return {image for pages in splits.values() for image in pages}


def _complement(reading: Splits, more: Splits) -> bool:
    are_other_splits = "" not in more and not reading.keys() & more.keys()
    repeats = (image in pages for image in _images(more) for pages in reading.values())
    return are_other_splits or not any(repeats)


def _splits(folder: Folder, table: Table) -> Splits:
    values = table.numbers(table.columns.box, 4)
    (filled,) = np.nonzero(~np.isnan(values[:, 0]))
    as_in_voc = table.columns.counts_from_one and not _are_fractions(values[filled])
    splits, pages = _pages(folder, table, _declared_sizes(table, values), as_in_voc)
    boxes = _boxes(folder, table, values[filled], [pages[index] for index in filled])
    boxes = boxes - conventions.VOC_ORIGIN * as_in_voc
    names, flags = table.class_names(), [table.texts(role) for role in ("difficult", "crowd")]
    for index, box in zip(filled.tolist(), boxes.tolist(), strict=True):
        if not names[index]:
            raise UserError(f"{table.path}, line {table.lines[index]}: the box has no class.")
        marks = (column[index].lower() in ("1", "true", "yes") for column in flags)
        pages[index].objects.append(Named(names[index], box, *marks))
    return splits


def _declared_sizes(table: Table, values: np.ndarray) -> np.ndarray:
    """Each row's image size, or 0. Some tables list the box's own sizes beside its corners."""
    if not table.columns.image_size:
        return np.zeros((len(values), 2), int)
    sizes = np.nan_to_num(table.numbers(table.columns.image_size, 2)).round().astype(int)
    sides = values[:, 2:] - values[:, :2] if table.columns.layout else values[:, 2:]
    return sizes * (abs(sizes[:, ::-1] - sides) > 1.5).any()


def _pages(
    folder: Folder, table: Table, sizes: np.ndarray, as_in_voc: bool
) -> tuple[Splits, list[Page]]:
    """Empty pages by split, which is "" where nothing names it, and each row's page."""
    of_file = folder.split_of(table.path)
    splits: Splits = defaultdict(dict)
    by_name: dict[tuple[str, str], Page] = {}
    pages = []
    for index, key in enumerate(zip(table.texts("image"), table.texts("split"), strict=True)):
        if key not in by_name:
            name, split = key[0], split_name(key[1]) or of_file
            if not name:
                raise UserError(f"{table.path}, line {table.lines[index]}: it names no image.")
            image = folder.find_image(name, table.path, split) or folder.root / name
            size = tuple(sizes[index].tolist()) if sizes[index].min() > 0 else folder.size_of(image)
            if not split and image.is_relative_to(folder.root):
                split = folder.split_of(image.parent)
            by_name[key] = splits[split or ""].setdefault(image, Page(image, size, [], as_in_voc))
        pages.append(by_name[key])
    return splits, pages


def _boxes(folder: Folder, table: Table, values: np.ndarray, pages: list[Page]) -> np.ndarray:
    columns, sizes = table.columns, np.array([page.size for page in pages]).reshape(-1, 2)
    if _are_fractions(values):
        for page in pages:
            if not all(page.size):
                folder.size_of(page.image, is_needed=True)
        values = values * sizes[:, [1, 0, 1, 0]]
    if columns.layout == "cxcywh":
        return from_cxcywh(values)
    boxes = conventions.from_either(values, sizes, columns.layout or folder.layout, table.path)
    if columns.layout == "xywh" and columns.names[columns.box[0]] == "x" and not folder.layout:
        centred = from_cxcywh(values)
        misfits, if_centred = (conventions.share_misfitting(b, sizes) for b in (boxes, centred))
        if misfits > _STRAY_SHARE and not if_centred:
            raise UserError(
                f"{table.path}: the boxes fit their images better if x and y are centres. If they "
                "are, name the columns cx and cy; if they are corners, put xywh: before the path."
            )
    return boxes


def _are_fractions(values: np.ndarray) -> bool:
    return bool(abs(values).max(initial=0) <= _MAX_FRACTION and (values % 1).any())
