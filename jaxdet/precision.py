"""Mixed precision: layers ask here what type their matrix products and convolutions take.

Weights, norms, softmaxes and losses stay in float32. So does all that locates a box or a sample,
since bfloat16 steps by 8 at 1200.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import portable
from jaxdet.config import require

AUTO, FULL, HALF = "auto", "float32", "bfloat16"
_AMPERE = 8.0  # the first of NVIDIA's compute capabilities with bfloat16 units

products_in = jax.make_user_context(FULL)


def lowered(x: Array) -> Array:
    """An operand of a product, or a feature map on its way to one."""
    return x if products_in.value == FULL else x.astype(products_in.value)


def product(
    a: Float[Array, "*batch m k"], b: Float[Array, "*batch k n"]
) -> Float[Array, "*batch m n"]:
    return a @ b if products_in.value == FULL else _half_product(lowered(a), lowered(b))


@jax.custom_vjp
def _half_product(a: Array, b: Array) -> Array:
    """XLA takes a CPU's bfloat16 units only for untransposed operands and a float32 result."""

    def on_cpu(*operands: Array) -> Array:
        return jnp.matmul(*jax.lax.optimization_barrier(operands), preferred_element_type=FULL)

    return jax.lax.platform_dependent(a, b, cpu=on_cpu, default=lambda a, b: (a @ b).astype(FULL))


def _half_gradients(operands: tuple[Array, Array], by_result: Array) -> tuple[Array, Array]:
    (a, b), by_result = operands, by_result.astype(HALF)
    return _half_product(by_result, b.mT).astype(HALF), _half_product(a.mT, by_result).astype(HALF)


_half_product.defvjp(lambda a, b: (_half_product(a, b), (a, b)), _half_gradients)


@contextmanager
def exact() -> Iterator[None]:
    """Float32 products within a bfloat16 model. A TPU has to be told so twice.

    An export reads the same mark, to keep these products from int8.
    """
    if products_in.value == FULL and not portable.plain.value:
        yield
        return
    with products_in(FULL), jax.default_matmul_precision("highest"):
        yield


def check(name: str) -> None:
    require(name in (AUTO, FULL, HALF), f"precision is {AUTO}, {FULL} or {HALF}, not '{name}'.")


def resolve(name: str, device: Any) -> str:
    if name != AUTO:
        return name
    is_nvidia = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    gains = device.platform == "tpu" or (is_nvidia and float(device.compute_capability) >= _AMPERE)
    return HALF if gains else FULL
