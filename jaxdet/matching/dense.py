"""One-to-many assignment for dense models: each location takes at most one target."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxdet import ops
from jaxdet.config import part, require_positive
from jaxdet.matching.predictions import Predictions
from jaxdet.ops.boxes import centre, sides
from jaxdet.structures import Targets

Assignment = Int[Array, " queries"]  # each query's target, or -1
Assigner = Callable[[Predictions, Targets], Assignment]


@part
@dataclass(frozen=True)
class CentreSampling:
    """FCOS's rule. A location takes the smallest box that it lies in, if near enough to its centre.

    Both settings are in strides. The centre is within `radius` on each axis; None allows the whole
    box. The box's farthest side is beyond `reach / 2` and within `reach`, except that the finest
    level takes all nearer ones and the coarsest all farther ones.
    """

    radius: float | None = 1.5
    reach: float = 8.0

    def __post_init__(self) -> None:
        require_positive(self, "radius", "reach")

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        assert predictions.anchors is not None
        points, stride = centre(predictions.anchors), sides(predictions.anchors)[:, 0]
        left, top, right, bottom = ops.side_distances(points, targets.boxes[:, None])
        inside = jnp.minimum(jnp.minimum(left, right), jnp.minimum(top, bottom)) > 0
        if self.radius is not None:
            inside &= jnp.maximum(abs(left - right), abs(top - bottom)) < 2 * self.radius * stride

        farthest = jnp.maximum(jnp.maximum(left, right), jnp.maximum(top, bottom))
        lower = jnp.where(stride < 1.5 * stride.min(), 0, self.reach * stride / 2)
        upper = jnp.where(1.5 * stride > stride.max(), jnp.inf, self.reach * stride)
        eligible = inside & (lower < farthest) & (farthest <= upper) & targets.valid[:, None]

        smallest = jnp.where(eligible, ops.area(targets.boxes)[:, None], jnp.inf).argmin(0)
        return jnp.where(eligible.any(0), smallest, -1)
