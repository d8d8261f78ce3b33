"""Maxima over windows and along rays. None reads the padding."""

from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet.layers.features import FeatureMap
from jaxdet.ops.extrema import maximum

_LOWEST = -1e30


def local_max(x: FeatureMap, size: int) -> FeatureMap:
    """Max pooling at stride 1, as shifts, whose gradient XLA computes far faster than a pool's."""
    values = jnp.where(x.valid[..., None], x.values, _LOWEST)
    for axis in (1, 2):
        margins = [(size // 2 * (axis == other),) * 2 for other in range(values.ndim)]
        padded, length = jnp.pad(values, margins, constant_values=_LOWEST), values.shape[axis]
        shifts = (jax.lax.slice_in_dim(padded, i, i + length, axis=axis) for i in range(size))
        values = reduce(maximum, shifts)
    return x.with_values(x.with_values(values).masked)


def halved_by_max(x: FeatureMap) -> FeatureMap:
    """The largest of each 2x2 cells. For use after a ReLU, where zeros win no window."""
    return x.folded().map(lambda values: reduce(maximum, jnp.split(values, 4, axis=-1)))


def running_max(x: FeatureMap, axis: int, reverse: bool) -> FeatureMap:
    """Corner pooling: the largest from each cell back to the edge. For use after a ReLU."""

    def advance(largest: Array, line: Array) -> tuple[Array, Array]:
        largest = maximum(largest, line)
        return largest, largest

    lines = jnp.moveaxis(x.masked, axis, 0)[:: -1 if reverse else 1]
    _, pooled = jax.lax.scan(advance, jnp.zeros_like(lines[0]), lines)
    return x.with_values(jnp.moveaxis(pooled[:: -1 if reverse else 1], 0, axis))
