"""The boxes that the second stage looks at, how some are drawn, and how they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet import ops
from jaxdet.config import part, require_positive
from jaxdet.matching import BalancedSampling, Drawn, Predictions
from jaxdet.ops.regions import Pooled

Pooling = Callable[[ops.Pyramid, Float[Array, "batch regions 4"]], Pooled]

_LEAST_SIDE = 1e-3


class Regions(NamedTuple):
    boxes: Float[Array, "batch regions 4"]
    valid: Bool[Array, "batch regions"]

    def within(self, sizes: Int[Array, "batch 2"]) -> Regions:
        """Clipped to the image. Those with nothing left are no longer valid."""
        boxes = jax.lax.stop_gradient(self.boxes).clip(0, ops.extent(sizes))
        valid = self.valid & (boxes[..., 2:] - boxes[..., :2] >= _LEAST_SIDE).all(-1)
        return Regions(jnp.where(valid[..., None], boxes, jnp.array([0.0, 0, 1, 1])), valid)

    @property
    def as_anchors(self) -> Predictions:
        """For an assigner, before anything is predicted."""
        logits = jnp.zeros((*self.valid.shape, 1))
        return Predictions(self.boxes, logits, valid=self.valid, anchors=self.boxes).layer(None)


@part
@dataclass(frozen=True)
class RoiAlign:
    """See `ops.roi_align`."""

    size: int = 7
    samples: int = 2
    adaptive: bool = False
    aligned: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "size", "samples")

    def __call__(self, pyramid: ops.Pyramid, boxes: Float[Array, "batch regions 4"]) -> Pooled:
        return ops.roi_align(pyramid, boxes, self.size, self.samples, self.adaptive, self.aligned)


@part
@dataclass(frozen=True)
class RoiPool:
    size: int = 7

    def __post_init__(self) -> None:
        require_positive(self, "size")

    def __call__(self, pyramid: ops.Pyramid, boxes: Float[Array, "batch regions 4"]) -> Pooled:
        return ops.roi_pool(pyramid, boxes, self.size)


def draw(
    module: nn.Module,
    sampling: BalancedSampling,
    assignment: Int[Array, "batch queries"],
    train: bool,
) -> Drawn:
    """At random in training, and otherwise always the same."""
    shape = len(assignment), 2
    starts = jax.random.uniform(module.make_rng(), shape) if train else jnp.full(shape, 0.5)
    return jax.vmap(sampling)(assignment, starts)


def taken[T](tree: T, indices: Int[Array, "batch count"]) -> T:
    """Each image's chosen rows, of arrays that begin [batch, rows]."""
    return jax.tree.map(lambda x: jax.vmap(lambda own, chosen: own[chosen])(x, indices), tree)
