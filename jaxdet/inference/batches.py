"""Runs a compiled function over a stream of images, in batches that share a canvas."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxdet import parallel
from jaxdet.data.batching import stack
from jaxdet.structures import Images

# Pixels that one device takes at once. A CPU gains nothing from large batches.
_CPU_PIXELS, _ACCELERATOR_PIXELS = 2**18, 2**23
_MAX_BATCH = 32
_LONGEST_WAIT = 16  # in batches, for a rare canvas to fill its own

Row = tuple[Images, *tuple[Any, ...]]


def map_rows(
    function: Callable[..., Any], rows: Iterable[Row], devices: parallel.Devices
) -> Iterator[Any]:
    """Each row's output, in order."""
    ready, due = {}, 0
    for position, output in _as_they_finish(function, rows, devices):
        ready[position] = output
        while due in ready:
            yield ready.pop(due)
            due += 1


def _as_they_finish(
    function: Callable[..., Any], rows: Iterable[Row], devices: parallel.Devices
) -> Iterator[tuple[int, Any]]:
    running: tuple[list[int], Any] = [], ()
    for positions, batch in _batches(rows, devices):
        # Start this batch before waiting for the last, so that devices work while images load.
        finished, running = running, (positions, function(*devices.split(batch)))
        yield from _unbatch(*finished)
    yield from _unbatch(*running)


def _batches(rows: Iterable[Row], devices: parallel.Devices) -> Iterator[tuple[list[int], Any]]:
    waiting: dict[tuple[int, ...], dict[int, Row]] = defaultdict(dict)
    position = 0
    for position, row in enumerate(rows):
        waiting[row[0].pixels.shape[:2]][position] = row
        for canvas, group in list(waiting.items()):
            size = _batch_size(canvas, devices)
            if len(group) == size or position - next(iter(group)) > _LONGEST_WAIT * size:
                yield _filled(waiting.pop(canvas), size)
    for canvas, group in waiting.items():
        yield _filled(group, _batch_size(canvas, devices) if position else len(devices))


def _batch_size(canvas: tuple[int, ...], devices: parallel.Devices) -> int:
    budget = _CPU_PIXELS if devices.platform == "cpu" else _ACCELERATOR_PIXELS
    return int(np.clip(budget // (canvas[0] * canvas[1]), 1, _MAX_BATCH)) * len(devices)


def _filled(group: dict[int, Row], batch_size: int) -> tuple[list[int], Any]:
    rows = list(group.values())
    return list(group), stack(rows + rows[-1:] * (batch_size - len(rows)))


def _unbatch(positions: list[int], outputs: Any) -> Iterator[tuple[int, Any]]:
    outputs = parallel.join(outputs)
    for index, position in enumerate(positions):
        yield position, jax.tree.map(itemgetter(index), outputs)
