"""The Pascal VOC protocols. A detection may only find the object that it overlaps most."""

import numpy as np

from jaxdet.data import Split
from jaxdet.data.boxes import from_xywh
from jaxdet.evaluation.curves import Curve, class_curves
from jaxdet.evaluation.overlaps import nearest
from jaxdet.evaluation.results import Results

_INTEGRALS = {"voc07": Curve.eleven_point_ap, "voc12": Curve.all_point_ap}
NAMES = tuple(_INTEGRALS)
_LAST_PIXEL = np.array([0, 0, 1, 1])


def measure(
    name: str, split: Split, classes: int, results: Results, iou: float | None, limit: int | None
) -> tuple[dict[str, float | None], list[float | None]]:
    """The protocol's figures, and each class's AP."""
    assert iou
    results = results.best(limit, classes) if limit else results
    results = results.select(np.argsort(-results.scores, kind="stable"))
    image, _, labels, *_ = split.columns
    last = _LAST_PIXEL * (not split.includes_last_pixel)
    objects, overlap = nearest(
        from_xywh(results.xywh) + last,
        results.image * classes + results.labels,
        split.column("boxes") + last,
        image * classes + labels,
    )
    objects[overlap < iou] = -1
    is_hit = np.zeros(len(objects), bool)
    is_hit[np.unique(objects, return_index=True)[1]] = True  # the first to find each object
    is_optional = split.column("difficult") | split.column("crowd")
    counted = ~np.append(is_optional, False)[objects]
    curves = class_curves(
        results.scores[counted],
        (is_hit & (objects >= 0))[counted],
        results.labels[counted],
        np.bincount(labels[~is_optional], minlength=classes),
    )
    per_class = [_INTEGRALS[name](curve) if curve.objects else None for curve in curves]
    known = [ap for ap in per_class if ap is not None]
    return dict.fromkeys(
        ("AP", f"AP{100 * iou:g}"), float(np.mean(known)) if known else None
    ), per_class
