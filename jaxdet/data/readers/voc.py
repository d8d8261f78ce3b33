"""Pascal VOC: one XML file an image, with splits from `ImageSets/Main` or from folder names."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from jaxdet.data.dataset import Dataset, split_name
from jaxdet.data.readers.conventions import VOC_ORIGIN
from jaxdet.data.readers.files import blaming, numbers, read_lines, read_xml
from jaxdet.data.readers.folder import Folder
from jaxdet.data.readers.pages import Named, Page, assemble, by_folder
from jaxdet.errors import UserError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(folder: Folder) -> Dataset | None:
    trees = ((path, read_xml(path)) for path in folder.annotations(".xml"))
    pages = {path: _page(folder, path, tree) for path, tree in trees if tree.tag == "annotation"}
    if not pages:
        return None
    splits = _listed_splits(folder, pages) or by_folder(folder, pages)
    listed = {page.image for own in splits.values() for page in own}
    unlisted = [page for page in pages.values() if page.image not in listed]
    left_out = {"XML files that no split lists": len(unlisted)}
    dataset = assemble(folder, {**splits, "": unlisted}, (), left_out)  # their classes count
    return replace(dataset, splits={name: dataset.splits[name] for name in splits})


def _page(folder: Folder, path: Path, tree: Element) -> Page:
    # The file's own name is trusted first: <filename> goes stale when files are renamed.
    written = tree.findtext("filename", "").strip()
    same_stem = Path(written).stem == path.stem
    names = [written, path.stem] if same_stem else [path.stem, written]
    found = (folder.find_image(name, path, folder.split_of(path.parent)) for name in names if name)
    image = next(filter(None, found), None) or path.parent / (
        Path(written).name or f"{path.stem}.jpg"
    )
    with blaming(path, ": <size>"):
        declared = [tree.findtext(f"size/{side}", "").strip() or 0 for side in ("height", "width")]
        height, width = map(round, numbers(declared, "height and width"))
    objects = []
    for number, element in enumerate(tree.findall("object"), 1):
        with blaming(path, f": <object> {number}"):
            objects.append(_object(element))
    size = (height, width) if height and width else folder.size_of(image)
    return Page(image, size, objects, includes_last_pixel=True)


def _object(element: Element) -> Named:
    name, box = element.findtext("name", "").strip(), element.find("bndbox")
    if not name:
        raise ValueError("<name> is missing")
    if box is None:
        is_rotated = element.find("robndbox") is not None
        raise ValueError("rotated boxes are not read" if is_rotated else "<bndbox> is missing")
    written = [box.findtext(corner, "").replace(",", ".") for corner in _CORNERS]
    corners = numbers(written, f"<bndbox>'s {', '.join(_CORNERS)}", 4)
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true", "yes")
    return Named(name, (corners - VOC_ORIGIN).tolist(), difficult)


def _listed_splits(folder: Folder, pages: dict[Path, Page]) -> dict[str, list[Page]]:
    splits: dict[str, list[Page]] = defaultdict(list)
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
                page = Page(image, folder.size_of(image), [])
            if page is None:
                raise UserError(
                    f"{listing}, line {number}: '{line}' has neither an XML file nor an image. "
                    "Restore them, or remove the line."
                )
            splits[split_name(listing.stem)].append(page)
    return {name: list({page.image: page for page in own}.values()) for name, own in splits.items()}
