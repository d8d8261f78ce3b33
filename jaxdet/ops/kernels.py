"""Loops of many small steps, in the form that suits each platform."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import lax
from jax.custom_batching import custom_vmap
from jax.experimental.xla_metadata import set_xla_metadata

from jaxdet import portable


def run_batch[T](*arrays: Any, cpu: Callable[..., T], default: Callable[..., T]) -> T:
    """Calls one of two equivalent functions, whose inputs and outputs all begin with a batch axis.

    `cpu` becomes one single-threaded native kernel; XLA's runtime would otherwise dispatch every
    operation of every iteration. Under `vmap` the batch just grows, so the loops stay as written.

    Neither function may close over a traced array. `cpu` must end in a loop or have several
    results: XLA fails on a kernel whose one result is a large element-wise operation.
    """
    if portable.plain.value:
        return default(*arrays)

    @custom_vmap
    def run(*arrays: Any) -> T:
        return lax.platform_dependent(*arrays, cpu=partial(_as_one_kernel, cpu), default=default)

    @run.def_vmap
    def run_as_one_batch(size: int, mapped: list[Any], *arrays: Any) -> tuple[T, Any]:
        def merge(array: jax.Array, is_mapped: bool) -> jax.Array:
            return lax.collapse(array if is_mapped else lax.broadcast(array, (size,)), 0, 2)

        results = run(*jax.tree.map(merge, list(arrays), mapped))
        split = jax.tree.map(lambda each: each.reshape(size, -1, *each.shape[1:]), results)
        return split, jax.tree.map(lambda _: True, results)

    return run(*arrays)


def _as_one_kernel[T](function: Callable[..., T], *arrays: Any) -> T:
    arrays = lax.optimization_barrier(arrays)  # XLA can abort if it moves a constant in
    results = jax.jit(function)(*arrays)
    return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
