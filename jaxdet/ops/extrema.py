"""Element-wise maximum and minimum, for use wherever a gradient passes.

The gradient of `jnp.maximum` goes to the input that equals the output. Under `jit` XLA may compute
that input twice, once with a fused multiply-add. It then equals nothing, and the gradient is
silently lost. These compare the two inputs instead, which rounding can only affect at a tie.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array


@jax.custom_jvp
def maximum(a: ArrayLike, b: ArrayLike) -> Array:
    return jnp.maximum(a, b)


@maximum.defjvp
def _follow_the_larger(inputs: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    share = (jnp.sign(inputs[0] - inputs[1]) + 1) / 2
    return maximum(*inputs), share * tangents[0] + (1 - share) * tangents[1]


def minimum(a: Array, b: Array | float) -> Array:
    return -maximum(-a, -b)
