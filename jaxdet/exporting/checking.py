"""Does a bundle find what its source finds, on every canvas?"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from jaxdet.data import Record
from jaxdet.data.batching import to_images
from jaxdet.data.sizing import Size, resize
from jaxdet.inference import Predictor
from jaxdet.structures import Detections, Images

_BEST = 20
_SCORE_TOLERANCE, _BOX_TOLERANCE = 0.005, 0.002  # the latter of the image's long side
_MASK_TOLERANCE = 0.01
_FILLED = (1.0, 0.85)  # of a canvas's sides, so that padding is tried too


def agreement(
    source: Predictor, bundle: Predictor, canvases: Sequence[Size], records: Sequence[Record]
) -> float:
    """The share of the source's best detections that the bundle repeats, on its worst canvas.

    Rounding can tip a near tie, in NMS or in the choice of queries, so a sound one may miss a few.
    """
    rng, images = np.random.default_rng(0), cycle(records)

    def row(canvas: Size, share: float) -> Images:
        size = round(share * canvas[0]), round(share * canvas[1])
        pixels, sizes, _ = to_images(resize(next(images).image(), size), canvas)
        return Images(pixels ^ rng.integers(4, size=pixels.shape, dtype=np.uint8), sizes)

    def on(canvas: Size) -> float:
        rows = [row(canvas, share) for share in _FILLED]  # with noise, as flat colour makes ties
        pairs = zip(source.detect(rows), bundle.detect(rows), strict=True)
        repeated = np.concatenate([_repeated(*pair, max(canvas)) for pair in pairs])
        return float(repeated.mean()) if len(repeated) else 1.0

    return min(map(on, canvases))


def _repeated(wanted: Detections, found: Detections, side: int) -> np.ndarray:
    order = np.argsort(-wanted.scores, kind="stable")
    best = order[wanted.valid[order]][:_BEST]
    alike = (
        (wanted.labels[best, None] == found.labels)
        & (abs(wanted.scores[best, None] - found.scores) <= _SCORE_TOLERANCE)
        & (abs(wanted.boxes[best, None] - found.boxes).max(axis=-1) <= _BOX_TOLERANCE * side)
    )
    if wanted.masks is not None and found.masks is not None:
        alike &= abs(wanted.masks[best, None] - found.masks).mean((-2, -1)) <= _MASK_TOLERANCE
    return np.asarray((alike & found.valid).any(axis=1))
