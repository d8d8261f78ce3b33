"""Static shapes, without paying for the empty slots."""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool

from jaxdet import portable

_ROWS = 8


@custom_vmap
def _is_any(flags: Bool[Array, "..."]) -> Bool[Array, ""]:
    return flags.any()


# One answer for a whole `vmap`, which would otherwise take both branches, and copy the weights.
_is_any.def_vmap(lambda size, mapped, flags: (_is_any(flags), False))


def where_needed(module: nn.Module, needed: Bool[Array, " rows"], *inputs: Array) -> Array:
    """A module's output for each row. A run of rows of which none is needed may get zeros.

    The module treats each row by itself, and has no state.
    """
    if module.is_initializing() or portable.plain.value:
        return module(*inputs)
    apply = partial(module.clone(parent=None).apply, module.variables)

    @jax.checkpoint  # or each skipped run would store zeros for the gradient
    def run(rows: tuple[Array, ...]) -> Array:
        result = jax.eval_shape(apply, *rows[1:])
        return jax.lax.cond(_is_any(rows[0]), apply, lambda *_: jnp.zeros_like(result), *rows[1:])

    runs = math.ceil(len(needed) / _ROWS)

    def in_runs(x: Array) -> Array:
        spare = [(0, runs * _ROWS - len(x)), *[(0, 0)] * (x.ndim - 1)]
        return jnp.pad(x, spare).reshape(runs, _ROWS, *x.shape[1:])

    results = jax.lax.map(run, tuple(map(in_runs, (needed, *inputs))))
    return jax.lax.collapse(results, 0, 2)[: len(needed)]
