"""Making a dataset of the formats that name each object's class."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxdet.data.dataset import Category, Dataset, Split
from jaxdet.data.readers.folder import Folder
from jaxdet.data.record import Annotation, Listed, Objects, make_records
from jaxdet.terminal import note


class Named(NamedTuple):
    name: str
    box: Sequence[float]
    difficult: bool = False
    crowd: bool = False


class Page(NamedTuple):
    """One image's annotations, before classes are numbered."""

    image: Path
    size: tuple[int, int]
    objects: list[Named]
    includes_last_pixel: bool = False


def by_folder(folder: Folder, pages: Mapping[Path, Page]) -> dict[str, list[Page]]:
    """Splits pages by the folder that their file lies in."""
    homes = {home: folder.split_of(home) or "train" for home in {path.parent for path in pages}}
    splits = defaultdict(list)
    for path, page in pages.items():
        splits[homes[path.parent]].append(page)
    return splits


def assemble(
    folder: Folder,
    splits: Mapping[str, Sequence[Page]],
    declared: Sequence[str] = (),
    left_out: Mapping[str, int] | None = None,
) -> Dataset:
    """Classes are the declared ones, then the others by name, with ids from 1."""
    used = (found.name for pages in splits.values() for page in pages for found in page.objects)
    spelling = _usual_spellings(used, declared)
    names = [*dict.fromkeys([*declared, *sorted(spelling.values())])]
    label_of = {name: label for label, name in enumerate(names)}
    classes = tuple(Category(name, label + 1) for name, label in label_of.items())

    def split(pages: Sequence[Page]) -> Split:
        images = [Listed(image.stem, image.name, image, size) for image, size, *_ in pages]
        objects = [
            [
                Annotation(box, label_of[spelling[name]], difficult, crowd)
                for name, box, difficult, crowd in page.objects
            ]
            for page in pages
        ]
        label_of_id = {category.id: label for label, category in enumerate(classes)}
        records = make_records(images, Objects.of(objects))
        inclusive = any(page.includes_last_pixel for page in pages)
        return Split(records, label_of_id, includes_last_pixel=inclusive)

    made = {name: split(pages) for name, pages in splits.items()}
    return Dataset(str(folder.given), classes, made, dict(left_out or {}))


def _usual_spellings(names: Iterable[str], declared: Sequence[str]) -> dict[str, str]:
    """Dog and dog are one class, unless both are declared. A and a are two."""
    usual: dict[str, str] = {}
    spelling = {name: name for name in declared}
    for name in [*declared, *(name for name, _ in Counter(names).most_common())]:
        first = usual.setdefault(name.casefold() if name[1:] else name, name)
        if spelling.setdefault(name, first) != name:
            note(f"The class '{name}' is read as '{first}'.")
    return spelling
