"""CVAT's own XML, for images or for video."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from jaxdet.data.boxes import from_cxcywh, from_xywh
from jaxdet.data.dataset import Dataset, split_name
from jaxdet.data.readers.conventions import around_rotated, extent
from jaxdet.data.readers.files import blaming, numbers, read_bytes, read_xml
from jaxdet.data.readers.folder import Folder
from jaxdet.data.readers.pages import Named, Page, assemble

_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def read(folder: Folder) -> Dataset | None:
    files = (f for f in folder.annotations(".xml") if b"<annotations" in read_bytes(f).lower())
    roots = {path: root for path in files if (root := read_xml(path)).tag == "annotations"}
    splits: dict[str, dict[Path, Page]] = defaultdict(dict)
    left_out: Counter[str] = Counter()
    for path, root in roots.items():
        for image in [*root.findall("image"), *_frames(path, root)]:
            name, subset = image.get("name", ""), split_name(image.get("subset", "default"))
            split = folder.split_of(path) if subset == "default" else subset
            found = folder.find_image(name, path, split) or folder.root / name
            with blaming(path, f": <image> '{name}'"):
                declared = [image.get(side) or 0 for side in ("height", "width")]
                height, width = map(round, numbers(declared, "height and width"))
                size = (height, width) if height and width else folder.size_of(found)
                page = Page(found, size, list(_objects(image, left_out)))
                if splits[split or "train"].setdefault(found, page) is not page:
                    raise ValueError("it is annotated a second time")
    classes = [name for root in roots.values() for name in _declared(root) if name]
    pages = {split: list(own.values()) for split, own in splits.items()}
    return assemble(folder, pages, classes, left_out) if pages else None


def _declared(root: Element) -> Iterator[str]:
    for label in root.iterfind("meta//labels/label"):
        if label.findtext("type") not in ("skeleton", "points", "polyline", "cuboid", "tag"):
            yield label.findtext("name", "").strip()


def _frames(path: Path, root: Element) -> list[Element]:
    """A video's tracks, rewritten as the images in which they are seen."""
    size = {side: root.findtext(f".//original_size/{side}", "") for side in ("height", "width")}
    frames: dict[int, Element] = {}
    for track in root.findall("track"):
        for shape in track:
            if shape.get("outside") != "1":
                with blaming(path, f": <track> {track.get('id')}"):
                    number = int(numbers([shape.get("frame")], "frame", 1)[0])
                frame = frames.setdefault(number, Element("image", size, name=f"frame_{number:06}"))
                SubElement(frame, shape.tag, shape.attrib, label=track.get("label", ""))
    return [frames[number] for number in sorted(frames)]


def _objects(image: Element, left_out: Counter[str]) -> Iterator[Named]:
    for shape in image:
        name = shape.get("label", "").strip()
        if shape.tag not in _WITH_AREA:
            left_out[f"<{shape.tag}> shapes, which have no box"] += 1
        elif not name:
            left_out["shapes without a label"] += 1
        else:
            yield Named(name, _box(shape))


def _box(shape: Element) -> list[float]:
    def values(*names: str) -> np.ndarray:
        return np.array(numbers(list(map(shape.get, names)), f"<{shape.tag}>'s {', '.join(names)}"))

    degrees = values("rotation")[0] if shape.get("rotation") else 0
    if shape.tag == "polygon":
        points = numbers(shape.get("points", "").replace(";", ",").split(","), "a polygon's points")
        return list(extent(points))
    if shape.tag == "mask":
        return from_xywh(values("left", "top", "width", "height")).tolist()
    if shape.tag == "ellipse":
        radii, turn = values("rx", "ry"), np.radians(degrees)
        sides = 2 * np.hypot(radii * np.cos(turn), radii[::-1] * np.sin(turn))
        return from_cxcywh(np.concatenate([values("cx", "cy"), sides])).tolist()
    box = values("xtl", "ytl", "xbr", "ybr").tolist()
    return list(around_rotated(box, degrees)) if degrees else box
