"""Box formats and delta coding. Boxes are xyxy unless a name says otherwise."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet.ops.extrema import maximum, minimum

Boxes = Float[Array, "... 4"]
Pairs = Float[Array, "... 2"]

MIN_SIDE = 1e-6
_MAX_LOG_GROWTH = math.log(1000 / 16)


def centre(boxes: Boxes) -> Pairs:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes: Boxes) -> Pairs:
    """Width and height; negative where the corners are reversed."""
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Boxes) -> Float[Array, "..."]:
    width_height = maximum(sides(boxes), 0.0)
    return width_height[..., 0] * width_height[..., 1]


def extent(sizes: Int[Array, "batch 2"]) -> Float[Array, "batch 1 4"]:
    """What turns boxes in fractions of an image into pixels, given its height and width."""
    return jnp.tile(sizes[:, None, ::-1], 2).astype(jnp.float32)


def xyxy_to_cxcywh(boxes: Boxes) -> Boxes:
    return _join(centre(boxes), sides(boxes))


def cxcywh_to_xyxy(boxes: Boxes) -> Boxes:
    return _join(boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2)


def xyxy_to_xywh(boxes: Boxes) -> Boxes:
    return _join(boxes[..., :2], sides(boxes))


def xywh_to_xyxy(boxes: Boxes) -> Boxes:
    return _join(boxes[..., :2], boxes[..., :2] + boxes[..., 2:])


def encode_deltas(boxes: Boxes, anchors: Boxes, stds: tuple[float, ...] = (1, 1, 1, 1)) -> Boxes:
    """The shift, in anchor sizes, and the log growth from anchors to boxes, divided by `stds`."""
    unit = maximum(sides(anchors), MIN_SIDE)
    growth = jnp.log(maximum(sides(boxes), MIN_SIDE)) - jnp.log(unit)
    return _join((centre(boxes) - centre(anchors)) / unit, growth) / jnp.asarray(stds)


def decode_deltas(deltas: Boxes, anchors: Boxes, stds: tuple[float, ...] = (1, 1, 1, 1)) -> Boxes:
    """Inverts `encode_deltas`. Growth is capped at 62.5 times, so that it cannot overflow."""
    deltas, unit = deltas * jnp.asarray(stds), sides(anchors)
    growth = jnp.exp(minimum(deltas[..., 2:], _MAX_LOG_GROWTH))
    return cxcywh_to_xyxy(_join(centre(anchors) + deltas[..., :2] * unit, unit * growth))


def side_distances(points: Pairs, boxes: Boxes) -> tuple[Float[Array, "..."], ...]:
    """From points to the left, top, right and bottom of boxes. All are positive inside."""
    x, y = points[..., 0], points[..., 1]
    return x - boxes[..., 0], y - boxes[..., 1], boxes[..., 2] - x, boxes[..., 3] - y


def centerness(points: Pairs, boxes: Boxes) -> Float[Array, "..."]:
    """FCOS's target: 1 at a box's centre, falling to 0 at its edge. It passes no gradient."""
    left, top, right, bottom = jax.lax.stop_gradient(side_distances(points, boxes))
    across, down = (
        jnp.minimum(a, b).clip(min=0) / jnp.maximum(a, b).clip(min=MIN_SIDE)
        for a, b in ((left, right), (top, bottom))
    )
    return jnp.sqrt(across * down)


def inverse_sigmoid(fractions: Float[Array, "..."], epsilon: float = 1e-5) -> Float[Array, "..."]:
    """Takes fractions of an image to the space where boxes are refined. Finite at 0 and 1."""
    return jnp.log(maximum(fractions, epsilon) / maximum(1 - fractions, epsilon))


def _join(first: Pairs, second: Pairs) -> Boxes:
    return jnp.concatenate([first, second], axis=-1)
