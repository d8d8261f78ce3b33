"""Runs a compiled function over a stream of images, in batches that share a canvas."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxdet import parallel
from jaxdet.data import Category
from jaxdet.data.batching import stack
from jaxdet.data.sizing import Size
from jaxdet.evaluation import Prediction
from jaxdet.structures import Detections, Images

# Pixels that one device takes at once. A CPU gains nothing from large batches.
_CPU_PIXELS, _ACCELERATOR_PIXELS = 2**18, 2**23
_MAX_BATCH = 32

Row = tuple[Images, *tuple[Any, ...]]


def map_rows(
    function: Callable[..., Any], rows: Iterable[Row], count: int, devices: parallel.Devices
) -> Iterator[tuple[int, Any]]:
    """Yields each row's position and output exactly once, in no fixed order."""
    running: tuple[list[int], Any] = [], ()
    for positions, batch in _batches(rows, count, devices):
        # Start this batch before waiting for the last, so that devices work while images load.
        finished, running = running, (positions, function(*devices.split(batch)))
        yield from _unbatch(*finished)
    yield from _unbatch(*running)


def to_prediction(
    detections: Detections, resized: Size, original: Size, classes: tuple[Category, ...]
) -> Prediction:
    """One image's detections, best first, in and within the original image."""
    boxes, scores, labels, valid = map(np.asarray, detections)
    boxes = (boxes * np.tile(np.divide(original, resized)[::-1], 2)).clip(0, original[::-1] * 2)
    order = np.argsort(-scores, kind="stable")
    sound = valid & np.isfinite(boxes).all(axis=1)
    return Prediction(boxes, scores, labels, classes).select(order[sound[order]])


def _batches(
    rows: Iterable[Row], count: int, devices: parallel.Devices
) -> Iterator[tuple[list[int], Any]]:
    batch_size = partial(_batch_size, count=count, devices=devices)
    waiting: dict[tuple[int, ...], dict[int, Row]] = defaultdict(dict)
    for position, row in enumerate(rows):
        canvas = row[0].pixels.shape[:2]
        waiting[canvas][position] = row
        if len(waiting[canvas]) == batch_size(canvas):
            yield _filled(waiting.pop(canvas), batch_size(canvas))
    for canvas, group in waiting.items():
        yield _filled(group, batch_size(canvas))


def _batch_size(canvas: tuple[int, ...], count: int, devices: parallel.Devices) -> int:
    budget = _CPU_PIXELS if devices.platform == "cpu" else _ACCELERATOR_PIXELS
    each = 1 if count == 1 else np.clip(budget // (canvas[0] * canvas[1]), 1, _MAX_BATCH)
    return int(each) * len(devices)


def _filled(group: dict[int, Row], batch_size: int) -> tuple[list[int], Any]:
    rows = list(group.values())
    return list(group), stack(rows + rows[-1:] * (batch_size - len(rows)))


def _unbatch(positions: list[int], outputs: Any) -> Iterator[tuple[int, Any]]:
    outputs = parallel.join(outputs)
    for index, position in enumerate(positions):
        yield position, jax.tree.map(itemgetter(index), outputs)
