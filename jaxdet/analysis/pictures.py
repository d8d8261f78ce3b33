"""Images with hits, misses and false alarms over them."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from jaxdet.analysis.findings import Findings
from jaxdet.data import Record, Sizing
from jaxdet.data.boxes import from_xywh
from jaxdet.errors import UserError
from jaxdet.markup import Html, data_url, tag

_SIDE = 800
_MOST_CAPTIONS = 25  # beyond which a name shows only under the pointer


def faults_drawn(findings: Findings, index: int) -> Html:
    record, truth, found = (
        findings.split.records[index],
        findings.split.columns,
        findings.detections,
    )
    here, shown = (
        truth.image == index,
        (found.image == index) & (found.scores >= findings.threshold),
    )

    def objects(kind: str, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, str]]:
        for box, label in zip(record.boxes[rows[here]], truth.labels[here & rows], strict=True):
            yield kind, box, findings.classes[label].name

    def detections(kind: str, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, str]]:
        _, xywh, scores, labels, _ = found.select(shown & rows)
        for box, score, label in zip(from_xywh(xywh), scores, labels, strict=True):
            yield kind, box, f"{findings.classes[label].name} {score:.2f}"

    hits, misses = (
        list(detections("hit", findings.is_hit)),
        list(objects("miss", findings.is_missed)),
    )
    alarms = list(detections("alarm", ~findings.is_hit))
    boxes = [*objects("ignored", ~findings.is_required), *hits, *misses, *alarms]
    height, width = record.size if all(record.size) else np.max([b[:1:-1] for _, b, _ in boxes], 0)
    unit, has_captions = max(width, height) / 45, len(misses) + len(alarms) <= _MOST_CAPTIONS
    shapes = [_box(*each, unit, has_captions and each[0] in ("miss", "alarm")) for each in boxes]
    counts = f"hits {len(hits)}, misses {len(misses)}, false alarms {len(alarms)}"
    caption = tag("figcaption", tag("b", record.file_name), f": {counts}")
    return tag("figure", scene(_photograph(record), width, height, *shapes), caption)


def scene(image: Image.Image | None, width: float, height: float, *shapes: Html) -> Html:
    """Shapes in the image's own pixels, over the image."""
    backdrop = []
    if image:
        small = Sizing(_SIDE)(image) if max(image.size) > _SIDE else image
        small.save(file := io.BytesIO(), "jpeg", quality=80)
        backdrop = [stretched(file.getvalue(), "jpeg", width, height)]
    return tag("svg", *backdrop, *shapes, class_="scene", viewBox=f"0 0 {width} {height}")


def stretched(content: bytes, kind: str, width: float, height: float) -> Html:
    source = data_url(content, kind)
    return tag("image", href=source, width=width, height=height, preserveAspectRatio="none")


def outline(box: np.ndarray) -> Html:
    left, top, right, bottom = (round(float(side), 1) for side in box)
    return tag("path", d=f"M{left} {top}H{right}V{bottom}H{left}Z")


def _box(kind: str, box: np.ndarray, name: str, unit: float, is_captioned: bool) -> Html:
    place = {"x": f"{max(box[0], 0):.1f}", "y": f"{max(box[1] - unit / 4, unit):.1f}"}
    caption = [tag("text", name, **place, font_size=f"{unit:.2f}")] * is_captioned
    return tag("g", tag("title", name), outline(box), *caption, class_=kind)


def _photograph(record: Record) -> Image.Image | None:
    """A results file may come without its images."""
    try:
        return record.image()
    except UserError:
        return None
