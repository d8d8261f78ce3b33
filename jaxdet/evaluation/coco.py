"""The COCO, LVIS and Open Images protocols, computed by hotcoco."""

from typing import Any

import hotcoco
import numpy as np
from jaxtyping import Float, Int

from jaxdet.data import Split
from jaxdet.data.boxes import to_xywh
from jaxdet.data.record import have_masks
from jaxdet.evaluation.results import Results

SMALL_SIDE = 32
# Truth outside every size range is neither required nor held against a detection that finds it.
_IGNORED_AREA = 1e12

Figures = dict[str, float | None]


def measure(
    name: str, split: Split, classes: int, results: Results, iou: float | None, limit: int | None
) -> tuple[Figures, list[float | None]]:
    """The protocol's figures, and each class's AP. Those of masks begin with `mask_`."""
    figures, by_size = summarised(evaluated(name, split, classes, results, iou, limit))
    if name == "openimages":
        figures |= {f"AP{100 * (iou or 0):g}": figures["AP"]}
    elif results.masks is not None and have_masks(split.records):
        of_masks, _ = summarised(evaluated(name, split, classes, results, iou, limit, "segm"))
        figures |= {f"mask_{key}": value for key, value in of_masks.items()}
    return figures, list(map(defined, by_size[:, 0]))


def evaluated(
    name: str,
    split: Split,
    classes: int,
    results: Results,
    iou: float | None,
    limit: int | None,
    kind: str = "bbox",
) -> hotcoco.COCOeval:
    """Objects and detections get their places, from 1, as their ids."""
    assert limit
    ranks = _ranks(split)
    truth = _truth(name, split, classes, ranks, kind)
    masks = list(results.masks) if kind == "segm" and results.masks is not None else None
    rows = np.column_stack([ranks[results.image], *results[1:4]])
    found = truth.load_res(rows, segmentation=masks)
    if masks:
        found.update_anns(ids=np.arange(len(masks)) + 1, area=hotcoco.mask.area(masks))
    if name == "lvis":
        found = found.cap_detections_per_image(limit)
    evaluation = hotcoco.COCOeval(truth, found, kind, name == "lvis", name == "openimages")
    fewer = [count for count in (1, 10) if count < limit and name == "coco"]
    evaluation.params.max_dets = [*fewer, limit]
    if iou:
        evaluation.params.iou_thrs = [iou]
    evaluation.evaluate()
    return evaluation


def summarised(evaluation: hotcoco.COCOeval) -> tuple[Figures, Float[np.ndarray, "classes sizes"]]:
    """Also each class's AP on all objects and then by size, or -1."""
    evaluation.accumulate()
    evaluation.summary_lines()
    arrays = evaluation.eval
    assert arrays is not None
    # Both end in [class, size range, detection limit].
    precision, recall = arrays["precision"], arrays["recall"]
    figures = {
        key: defined(value)
        for key, value in zip(evaluation.metric_keys(), evaluation.stats, strict=True)
        if key.startswith("AP")
    }
    if recall.shape[2] > 1:  # hotcoco's own recalls are named and chosen for the usual limits
        limits = evaluation.params.max_dets
        figures |= {f"AR{n}": _mean(recall[:, :, 0, i]) for i, n in enumerate(limits)}
        figures |= {f"AR{size}": _mean(recall[:, :, i, -1]) for i, size in enumerate("sml", 1)}
    return figures, precision[..., -1].mean(axis=(0, 1))


def _mean(values: np.ndarray) -> float | None:
    return float(values[values >= 0].mean()) if (values >= 0).any() else None


def defined(value: float) -> float | None:
    return float(value) if value >= 0 else None


def _ranks(split: Split) -> Int[np.ndarray, " images"]:
    """Equal scores are ranked by image id, as pycocotools ranks them."""
    keys = [(isinstance(record.id, str), record.id) for record in split.records]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _truth(name: str, split: Split, classes: int, ranks: np.ndarray, kind: str) -> hotcoco.COCO:
    boxes, crowd = to_xywh(split.column("boxes")), split.column("crowd")
    images: list[dict[str, Any]] = [
        {"id": rank, "height": record.size[0], "width": record.size[1]}
        for rank, record in zip(ranks.tolist(), split.records, strict=True)
    ]
    categories: list[dict[str, Any]] = [{"id": i, "name": str(i)} for i in range(classes)]
    if name == "lvis" and (federation := split.federation):
        for image, record in zip(images, split.records, strict=True):
            image["neg_category_ids"] = federation.absent[record.id]
            image["not_exhaustive_category_ids"] = federation.incomplete[record.id]
        for label, frequency in federation.frequencies.items():
            categories[label]["frequency"] = frequency
    is_ignored = split.column("difficult") | (boxes[:, 2:] < 0).any(axis=1)
    masks: list[Any] | None = None
    if kind == "segm":  # an object without a mask is ignored, and its box stands in
        given = [(mask, record.size) for record in split.records for mask in record.masks()]
        is_ignored |= np.array([mask is None for mask, _ in given])
        pairs = zip(given, boxes.tolist(), strict=True)
        masks = [mask or hotcoco.mask.fr_bbox(box, *size) for (mask, size), box in pairs]
    truth = hotcoco.COCO.from_arrays(
        images=images,
        categories=categories,
        image_ids=ranks[split.columns.image],
        category_ids=split.columns.labels,
        boxes=boxes,
        area=np.where(is_ignored, _IGNORED_AREA, split.column("areas")),
        iscrowd=crowd & (name != "openimages"),
        segmentation=masks,
    )
    if name == "openimages":
        groups = [
            {"id": index + 1, "is_group_of": True} for index in np.flatnonzero(crowd).tolist()
        ]
        truth.update_anns(groups, create=True)
    return truth
