"""What the columns of a table of boxes mean, from their names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_CLASS_WORDS = "class|label|category|species|type|tag|object"
# For each role, patterns of names in lower case and without punctuation, the likeliest first.
_ROLES = {
    "image": (
        "(image|img|file|frame|photo|picture)(file)?(name|path)|path",
        "image|img|file|fname|frame|photo|picture",
        "(image|img|file|frame|photo|picture)id",
        "id",
    ),
    "xmin": ("xmin|minx",),
    "ymin": ("ymin|miny",),
    "left": ("x1|left|xtl|xleft",),
    "top": ("y1|top|ytl|ytop",),
    "x": ("x|x0",),
    "y": ("y|y0",),
    "right": ("xmax|maxx|x2|right|xbr|xright",),
    "bottom": ("ymax|maxy|y2|bottom|ybr|ybottom",),
    "centre_x": ("cx|xc|xcent(er|re)|cent(er|re)x",),
    "centre_y": ("cy|yc|ycent(er|re)|cent(er|re)y",),
    "box_width": ("b?box(w|width)", "w"),
    "box_height": ("b?box(h|height)", "h"),
    "image_width": ("(image|img)(w|width)",),
    "image_height": ("(image|img)(h|height)",),
    "width": ("width",),
    "height": ("height",),
    "bbox": ("(b|bounding)?box(xyxy|xywh)?",),
    "name": (
        f"({_CLASS_WORDS})name",
        "class(es)?|labels?|category",
        f".*({_CLASS_WORDS})",
    ),
    "class_number": (f"({_CLASS_WORDS})(id|index)|cls",),
    "title": ("name",),  # the image's or the class's, whichever has no other column
    "split": ("split|set|subset",),
    "difficult": ("(is)?difficult",),
    "crowd": ("(is)?(crowd|groupof)",),
    "score": ("score|conf|confidence",),
}
_CORNERS = ("xmin", "ymin"), ("left", "top"), ("x", "y")


class Columns(NamedTuple):
    """`box` is four columns, or one that holds four numbers."""

    names: Sequence[str]
    roles: dict[str, int]
    box: list[int]
    layout: str | None
    counts_from_one: bool = False
    image_size: list[int] | None = None


def understand(header: Sequence[str]) -> Columns | None:
    """None, unless the names include an image and a whole box."""
    names = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.lower()) for name in header]
    roles = _roles(names)

    def columns(*wanted: str) -> list[int]:
        return [roles[role] for role in wanted] if roles.keys() >= set(wanted) else []

    if "title" in roles:
        roles.setdefault("name" if "image" in roles else "image", roles["title"])
    if "class_number" in roles:
        roles.setdefault("name", roles["class_number"])
    if "image" not in roles:
        return None
    corner = next(filter(None, (columns(*pair) for pair in _CORNERS)), [])
    plain, explicit = columns("height", "width"), columns("image_height", "image_width")
    sides = columns("box_width", "box_height") or plain[::-1]
    if corner and (far := columns("right", "bottom")):
        return Columns(names, roles, corner + far, "xyxy", "xmin" in roles, explicit or plain)
    if (near := columns("x", "y", "left", "top")) and names[near[0]] == "x0":
        return Columns(names, roles, near, "xyxy", False, explicit or plain)
    if sides and (start := corner or columns("centre_x", "centre_y")):
        size = explicit or (plain if sides != plain[::-1] else None)
        return Columns(names, roles, start + sides, "xywh" if corner else "cxcywh", False, size)
    if "bbox" in roles:
        layout = next(iter(re.findall("xyxy|xywh", names[roles["bbox"]])), None)
        return Columns(names, roles, [roles["bbox"]], layout, False, explicit or plain)
    return None


def _roles(names: Sequence[str]) -> dict[str, int]:
    roles: dict[str, int] = {}
    for role, patterns in _ROLES.items():
        fits = (
            index
            for pattern in patterns
            for index, name in enumerate(names)
            if index not in roles.values() and re.fullmatch(f"(b?box)?({pattern})", name)
        )
        if (index := next(fits, None)) is not None:
            roles[role] = index
    return roles
