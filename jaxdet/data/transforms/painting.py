"""From a scene to pixels."""

import math

import numpy as np

from jaxdet.data.images import Pixels
from jaxdet.data.transforms.scene import Layer, Scene

BACKGROUND = (124, 116, 104)  # ImageNet's mean
_MAX_REDUCTION = 8
_LEAST_BLUR = 0.02


def paint(scene: Scene, canvas: Pixels) -> None:
    """Onto the canvas's top left."""
    import cv2  # slow to import

    height, width = scene.size
    places = [tuple(map(round, layer.visible)) for layer in scene.layers]
    if places[:1] != [(0, 0, width, height)] or scene.layers[0].opacity < 1:
        cv2.rectangle(canvas, (0, 0), (width - 1, height - 1), BACKGROUND, cv2.FILLED)
    for layer, (left, top, right, bottom) in zip(scene.layers, places, strict=True):
        place = canvas[top:bottom, left:right]
        if not place.size:
            continue
        own = place if layer.opacity == 1 else np.empty_like(place)
        _resample(layer, left, top, own)
        if layer.tint is not None:
            cv2.transform(own, layer.tint[:3], own)
        if own is not place:
            cv2.addWeighted(own, layer.opacity, place, 1 - layer.opacity, 0, place)


def _resample(layer: Layer, left: int, top: int, out: Pixels) -> None:
    import cv2

    x1, y1, x2, y2 = layer.frame
    step_x, step_y = layer.size[1] / (x2 - x1), layer.size[0] / (y2 - y1)
    affordable = min(abs(step_x) * 1.01, step_y * 1.01, _MAX_REDUCTION, *layer.size)
    reduction = 2 ** max(0, math.floor(math.log2(affordable)))
    step_x, step_y = step_x / reduction, step_y / reduction
    # Each pixel's centre is read from the source, where centres have whole coordinates.
    x, y = (left + 0.5 - x1) * step_x - 0.5, (top + 0.5 - y1) * step_y - 0.5
    pixels = layer.pixels(reduction)
    columns = _span(x, step_x, out.shape[1], pixels.shape[1])
    rows = _span(y, step_y, out.shape[0], pixels.shape[0])
    pixels = _smoothed(pixels[rows, columns], step_y)
    to_source = np.array([[step_x, 0, x - columns.start], [0, step_y, y - rows.start]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cv2.warpAffine(pixels, to_source, out.shape[1::-1], out, flags, cv2.BORDER_REPLICATE)


def _span(first: float, step: float, count: int, length: int) -> slice:
    """The source's pixels that are read along one axis, with a margin for the blur."""
    low, high = sorted((first, first + step * (count - 1)))
    start = min(max(math.floor(low) - 1, 0), length - 1)
    return slice(start, max(math.ceil(high) + 2, start + 1))


def _smoothed(pixels: Pixels, step: float) -> Pixels:
    """Makes bilinear sampling as smooth as the filter that evaluation shrinks images with.

    That one is a triangle of variance step^2 / 6, and sampling supplies 1 / 6.
    """
    import cv2

    side = min((step**2 - 1) / 12, 0.3)  # of the kernel [side, 1 - 2 side, side]
    if side < _LEAST_BLUR:
        return pixels
    return cv2.GaussianBlur(pixels, (3, 3), (2 * math.log(1 / side - 2)) ** -0.5)
