"""The inner steps of matchers and NMS on one vector, in forms that compile to SIMD loops.

XLA vectorises a CPU reduction only if it is over integers and has several results. So floats are
compared through their bits, and reductions come in groups; `argmin` is five times slower.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, Shaped

Index = Int[Array, ""]
Scalar = Float[Array, ""]

_NOWHERE = np.int32(2**31 - 1)


def put(vector: Shaped[Array, " n"], index: Index, value: ArrayLike) -> Shaped[Array, " n"]:
    """Sets one entry. An index out of range, such as -1, changes nothing."""
    return jnp.where(jnp.arange(len(vector)) == index, value, vector)


def first(mask: Bool[Array, " n"]) -> Index:
    """The first true position; past the end if there is none."""
    return _minima(_positions(mask), _positions(~mask))[0]


def extremes(values: Float[Array, " n"]) -> tuple[Scalar, Scalar]:
    """The least and the greatest value. A NaN shows in one of them."""
    keys = _to_keys(values)
    least, inverted_greatest = _minima(keys, ~keys)
    return _to_float(least), _to_float(~inverted_greatest)


def cheapest(values: Float[Array, " n"], free: Bool[Array, " n"]) -> tuple[Index, Scalar]:
    """The position and size of the least value. A free position wins a tie."""
    least, _ = extremes(values)
    tied = values <= least
    first_free, first_tied = _minima(_positions(tied & free), _positions(tied))
    return jnp.where(first_free == _NOWHERE, first_tied, first_free), least


def two_cheapest(
    values: Float[Array, " n"], free: Bool[Array, " n"]
) -> tuple[Index, Scalar, Scalar]:
    """As `cheapest`, and the second least value, in no more passes."""
    least, _ = extremes(values)
    tied, n = values <= least, len(values)
    rank = jnp.arange(n, dtype=jnp.int32) + jnp.where(free, 0, n)
    best, inverted_worst, next_up = _minima(
        jnp.where(tied, rank, _NOWHERE),
        jnp.where(tied, ~rank, _NOWHERE),
        _to_keys(jnp.where(tied, jnp.inf, values)),
    )
    second = jnp.where(best == ~inverted_worst, _to_float(next_up), least)
    return jnp.where(best < n, best, best - n), least, second


def _minima(*vectors: Int[Array, " n"]) -> tuple[Index, ...]:
    def smaller(x: tuple[Array, ...], y: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(map(lax.min, x, y, strict=True))

    return lax.reduce(vectors, (_NOWHERE,) * len(vectors), smaller, (0,))


def _positions(mask: Bool[Array, " n"]) -> Int[Array, " n"]:
    return jnp.where(mask, jnp.arange(len(mask), dtype=jnp.int32), _NOWHERE)


def _ordered(bits: Int[Array, "..."]) -> Int[Array, "..."]:
    """Makes float bits sort as the floats do. It is its own inverse."""
    return bits ^ ((bits >> 31) & _NOWHERE)


def _to_keys(values: Float[Array, " n"]) -> Int[Array, " n"]:
    return _ordered(lax.bitcast_convert_type(values, jnp.int32))


def _to_float(key: Index) -> Scalar:
    return lax.bitcast_convert_type(_ordered(key), jnp.float32)
