"""Pascal VOC: one XML file an image, with splits from `ImageSets/Main` or from folder names."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from jaxdet.data.dataset import Category, Dataset, Split, split_name
from jaxdet.data.images import upright_size
from jaxdet.data.readers.files import numbers, read_lines
from jaxdet.data.readers.folder import Folder
from jaxdet.data.record import Annotation, make_record
from jaxdet.errors import UserError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class _Page(NamedTuple):
    """One image's annotations, before classes are numbered."""

    image: Path
    size: tuple[int, int]
    objects: list[tuple[str, Annotation]]


def read(folder: Folder) -> Dataset | None:
    trees = ((path, _parse(path)) for path in folder.annotations(".xml"))
    pages = {path: _page(folder, path, tree) for path, tree in trees if tree.tag == "annotation"}
    if not pages:
        return None
    members = _listed_splits(folder, pages) or _folder_splits(folder, pages)
    names = sorted({name for page in pages.values() for name, _ in page.objects})
    label_of_name = {name: label for label, name in enumerate(names)}
    classes = tuple(Category(name, label + 1) for name, label in label_of_name.items())
    splits = {}
    for split, own in members.items():
        records = []
        for image, size, found in own:
            objects = [entry._replace(label=label_of_name[name]) for name, entry in found]
            records.append(make_record(image.stem, image.name, image, size, objects))
        splits[split] = Split(records, {c.id: label for label, c in enumerate(classes)})
    return Dataset(str(folder.given), classes, splits)


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise UserError(f"{path}: not valid XML ({error}). Repair it or export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _page(folder: Folder, path: Path, tree: ElementTree.Element) -> _Page:
    # The file's own name is trusted first: <filename> goes stale when files are renamed.
    written = tree.findtext("filename", "").strip()
    same_stem = Path(written).stem == path.stem
    names = [written, path.stem] if same_stem else [path.stem, written]
    found = (folder.find_image(name, path, folder.split_of(path.parent)) for name in names if name)
    image = next(filter(None, found), path.with_name(Path(written).name or f"{path.stem}.jpg"))
    place = "<size>"
    try:
        declared = [tree.findtext(f"size/{side}", "").strip() or 0 for side in ("height", "width")]
        height, width = map(round, numbers(declared, "height and width"))
        objects = []
        for number, element in enumerate(tree.findall("object"), 1):
            place = f"<object> {number}"
            objects.append(_object(element))
    except ValueError as error:
        raise UserError(f"{path}: {place}: {error}. Correct or remove it.") from None
    known = (height and width) or not image.exists()
    return _Page(image, (height, width) if known else upright_size(image), objects)


def _object(element: ElementTree.Element) -> tuple[str, Annotation]:
    name = element.findtext("name", "").strip()
    if not name:
        raise ValueError("<name> is missing")
    corners = [element.findtext(f"bndbox/{corner}") for corner in _CORNERS]
    left, top, right, bottom = numbers(corners, f"<bndbox>'s {', '.join(_CORNERS)}", 4)
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true", "yes")
    # VOC counts pixels from 1 and includes the last.
    return name, Annotation((left - 1, top - 1, right, bottom), -1, difficult=difficult)


def _listed_splits(folder: Folder, pages: dict[Path, _Page]) -> dict[str, list[_Page]]:
    splits: dict[str, list[_Page]] = defaultdict(list)
    by_path = {path.with_suffix("").as_posix().lower(): page for path, page in pages.items()}
    for listing in folder.annotations(".txt"):
        in_main = [part.lower() for part in listing.parts[-3:-1]] == ["imagesets", "main"]
        if not in_main or "_" in listing.stem:  # dog_train.txt flags one class; it is no split
            continue
        base = (listing.parents[2] / "annotations").as_posix().lower()
        for number, line in read_lines(listing):
            stems = (line, line.rpartition(".")[0])
            page = next(filter(None, (by_path.get(f"{base}/{s.lower()}") for s in stems)), None)
            if page is None and (image := folder.find_image(line, listing)):
                page = _Page(image, upright_size(image), [])
            if page is None:
                raise UserError(
                    f"{listing}, line {number}: '{line}' has neither an XML file nor an image. "
                    "Restore them, or remove the line."
                )
            splits[split_name(listing.stem)].append(page)
    return {name: list({page.image: page for page in own}.values()) for name, own in splits.items()}


def _folder_splits(folder: Folder, pages: dict[Path, _Page]) -> dict[str, list[_Page]]:
    splits = defaultdict(list)
    for path, page in pages.items():
        splits[folder.split_of(path.parent) or "train"].append(page)
    return splits
