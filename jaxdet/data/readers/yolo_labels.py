"""YOLO's label files: a class number, then a box or a polygon in fractions of the image."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from operator import mul
from pathlib import Path

from jaxdet.data.dataset import Category, Dataset, Split
from jaxdet.data.readers.conventions import extent
from jaxdet.data.readers.files import blaming, fields, numbers, read_lines
from jaxdet.data.readers.folder import Folder
from jaxdet.data.record import Annotation, Listed, Objects, make_records
from jaxdet.errors import some_of

_MAX_FRACTION = 2.0  # a coordinate beyond this is in pixels

Labelled = Mapping[Path, Path | None]  # each image's label file; one without is background


def label_file(image: Path) -> Path | None:
    folders = [image.parent]
    homes = (p for p in image.parents if p.name.lower() in ("images", "jpegimages"))
    if images := next(homes, None):
        within = image.parent.relative_to(images)
        folders = [images.with_name(name) / within for name in ("labels", "Labels")] + folders
    files = (folder / f"{image.stem}{suffix}" for folder in folders for suffix in (".txt", ".TXT"))
    return next(filter(Path.is_file, files), None)


def rows_of(path: Path | None) -> list[tuple[int, list[float]]]:
    rows = []
    for number, line in read_lines(path) if path else ():
        assert path
        with blaming(path, f", line {number}"):
            rows.append((number, numbers(fields(line.partition("#")[0]), "a row")))
    return rows


def dataset_of(
    folder: Folder,
    splits: Mapping[str, Labelled],
    classes: Sequence[Category],
    keypoint_values: int = 0,
) -> Dataset:
    label_of_id = {category.id: label for label, category in enumerate(classes)}

    def split(labelled: Labelled) -> Split:
        images = [Listed(i.stem, i.name, i, folder.size_of(i, is_needed=True)) for i in labelled]
        objects: list[list[Annotation]] = [[] for _ in images]
        for image, path, own in zip(images, labelled.values(), objects, strict=True):
            for number, row in rows_of(path):
                assert path
                with blaming(path, f", line {number}"):
                    own.append(_object(row, image.size, label_of_id, keypoint_values))
        return Split(make_records(images, Objects.of(objects)), label_of_id)

    used = {path for labelled in splits.values() for path in labelled.values() if path}
    homes = {path.parent for path in used}
    strays = sum(
        path.parent in homes and path not in used and _holds_boxes(path)
        for path in folder.companions(".txt")
    )
    made = {name: split(labelled) for name, labelled in splits.items()}
    left_out = {"label files whose image is missing or in no split": strays}
    return Dataset(str(folder.given), tuple(classes), made, left_out)


def _holds_boxes(path: Path) -> bool:
    try:
        return any(len(row) > 4 for _, row in rows_of(path))
    except ValueError:
        return False


def _object(
    row: list[float],
    size: tuple[int, int],
    label_of_id: Mapping[int | str, int],
    keypoint_values: int,
) -> Annotation:
    id, *values = row
    if id not in label_of_id:
        raise ValueError(f"class {id:g} is not among those named: {some_of(label_of_id, 10)}")
    if keypoint_values and len(values) not in (4, 4 + keypoint_values):
        raise ValueError(f"kpt_shape asks for {4 + keypoint_values} numbers, not {len(values)}")
    polygons = None
    if len(values) == 4 or keypoint_values:
        x, y, width, height = values = values[:4]
        box: Sequence[float] = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        box, polygons = extent(values), [list(map(mul, values, cycle(size[::-1])))]
    else:
        raise ValueError(
            f"a class needs 4 numbers or a polygon after it, not {len(values)} numbers "
            "(pose labels need kpt_shape in a data.yaml)"
        )
    if max(map(abs, values)) > _MAX_FRACTION:
        raise ValueError("coordinates must be fractions of the image, from 0 to 1, not pixels")
    pixels = [fraction * side for fraction, side in zip(box, size[::-1] * 2, strict=True)]
    return Annotation(pixels, label_of_id[int(id)], segmentation=polygons)
