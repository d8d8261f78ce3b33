"""IoU and its descendants. Each compares boxes pair by pair; `pairwise` compares all with all.

Values and gradients stay finite on empty and reversed boxes. Under `jit`, each is traced once for a
shape, however many terms use it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet.config import part
from jaxdet.ops.boxes import MIN_SIDE, Boxes, area, centre, sides
from jaxdet.ops.extrema import maximum, minimum

Overlap = Float[Array, " *pairs"]
BoxMeasure = Callable[[Boxes, Boxes], Overlap]

_LEAST_IOU = 1e-6


def pairwise(
    measure: BoxMeasure, a: Float[Array, "... n 4"], b: Float[Array, "... m 4"]
) -> Float[Array, "... n m"]:
    return measure(a[..., :, None, :], b[..., None, :, :])


@part
@jax.jit
def iou(a: Boxes, b: Boxes) -> Overlap:
    return _ratio(*_intersection_and_union(a, b))


@part
@jax.jit
def log_iou(a: Boxes, b: Boxes) -> Overlap:
    """1 + ln IoU, so that one minus it is UnitBox's loss, which the first FCOS used."""
    return 1 + jnp.log(iou(a, b) + _LEAST_IOU)


@part
@jax.jit
def giou(a: Boxes, b: Boxes) -> Overlap:
    """IoU less the share of the enclosing box that neither covers."""
    intersection, union = _intersection_and_union(a, b)
    width, height = _hull(a, b)
    return _ratio(intersection, union) - _ratio(width * height - union, width * height)


@part
@jax.jit
def diou(a: Boxes, b: Boxes) -> Overlap:
    """IoU less the squared distance between centres, in diagonals of the enclosing box."""
    width, height = _hull(a, b)
    apart = jnp.square(centre(a) - centre(b))
    return iou(a, b) - _ratio(apart[..., 0] + apart[..., 1], width**2 + height**2)


@part
@jax.jit
def ciou(a: Boxes, b: Boxes) -> Overlap:
    """DIoU less a penalty for differing aspect ratios."""
    mismatch = jnp.square((_slope(a) - _slope(b)) * 2 / jnp.pi)
    trade_off = jax.lax.stop_gradient(_ratio(mismatch, 1 - iou(a, b) + mismatch))
    return diou(a, b) - trade_off * mismatch


# These work an axis at a time: a last dimension of 2 keeps pairwise loops from being vectorised.
def _intersection_and_union(a: Boxes, b: Boxes) -> tuple[Overlap, Overlap]:
    width, height = (
        minimum(a[..., i + 2], b[..., i + 2]) - maximum(a[..., i], b[..., i]) for i in (0, 1)
    )
    intersection = maximum(width, 0.0) * maximum(height, 0.0)
    return intersection, area(a) + area(b) - intersection


def _hull(a: Boxes, b: Boxes) -> tuple[Overlap, Overlap]:
    width, height = (
        maximum(a[..., i + 2], b[..., i + 2]) - minimum(a[..., i], b[..., i]) for i in (0, 1)
    )
    return maximum(width, 0.0), maximum(height, 0.0)


def _slope(boxes: Boxes) -> Overlap:
    width_height = maximum(sides(boxes), MIN_SIDE)
    return jnp.arctan2(width_height[..., 0], width_height[..., 1])


def _ratio(numerator: Overlap, denominator: Overlap) -> Overlap:
    return numerator / maximum(denominator, MIN_SIDE**2)
