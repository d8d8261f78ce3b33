"""One-to-many assignment for dense models: each location takes at most one target."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet import ops
from jaxdet.config import part, require_positive, scalar
from jaxdet.matching.predictions import Predictions
from jaxdet.ops.boxes import centre, sides
from jaxdet.structures import Targets

Assignment = Int[Array, " queries"]  # each query's target, or one of these two:
BACKGROUND, IGNORED = -1, -2
Assigner = Callable[[Predictions, Targets], Assignment]

_SIDE_IN_STRIDES = 3.4  # of the objects that suit a level best
_LEAST_SCORE, _LEAST_IOU = 1e-6, 1e-3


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


@part
@dataclass(frozen=True)
class TaskAligned:
    """TOOD's rule. Each object takes the `count` locations within it that predict it best.

    They rank by score^alpha * IoU^beta. Two priors steady the first steps: `centring` is against
    locations far from the centre, and `fitting` against levels that do not suit the object's size.
    An object reaches at least a cell from its centre. A contested location takes its best IoU.
    """

    count: int = 13
    alpha: float = scalar(0.5)
    beta: float = scalar(2.0)
    centring: float = scalar(2.0)
    fitting: float = scalar(1.0)

    def __post_init__(self) -> None:
        require_positive(self, "count")

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        assert predictions.anchors is not None
        points, stride = centre(predictions.anchors), sides(predictions.anchors)[:, 0]
        middle, reach = centre(targets.boxes), jnp.maximum(sides(targets.boxes) / 2, stride.min())
        across, down = ((points[:, i] - middle[:, i, None]) / reach[:, i, None] for i in (0, 1))
        inside = (abs(across) < 1) & (abs(down) < 1) & targets.valid[:, None]
        if predictions.valid is not None:
            inside &= predictions.valid

        iou = ops.pairwise(ops.iou, targets.boxes, predictions.boxes)
        octaves = jnp.log2(2 * reach).mean(-1, keepdims=True) - jnp.log2(_SIDE_IN_STRIDES * stride)
        merit = (
            self.log_merit(predictions.probabilities, iou, targets.labels)
            - self.centring * (across**2 + down**2)
            - self.fitting * octaves**2
        )
        merit = jnp.where(inside, merit, -jnp.inf)
        chosen = inside & (merit >= _nth_largest(merit, self.count))
        return jnp.where(chosen.any(0), jnp.where(chosen, iou, -1).argmax(0), -1)

    def log_merit(
        self,
        scores: Float[Array, "queries ..."],
        iou: Float[Array, "..."],
        labels: Int[Array, " targets"] | None = None,
    ) -> Float[Array, "..."]:
        """Of each query for each of `labels`, or without them for the one score that it has."""
        logs = jnp.log(scores + _LEAST_SCORE)
        own = logs if labels is None else logs.T[labels]
        return self.alpha * own + self.beta * jnp.log(iou + _LEAST_IOU)


def _nth_largest(values: Float[Array, "rows n"], n: int) -> Float[Array, "rows 1"]:
    """Of each row's distinct values. For a small n this is far faster than `top_k` on a CPU."""

    def next_largest(last: Array, _: None) -> tuple[Array, None]:
        return jnp.where(values < last, values, -jnp.inf).max(-1, keepdims=True), None

    return jax.lax.scan(next_largest, jnp.full((len(values), 1), jnp.inf), length=n)[0]
