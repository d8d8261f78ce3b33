"""Rematerialisation: marked layers keep only their inputs, and run again for the gradient."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import flax.linen as nn
import jax

enabled = jax.make_user_context(False)


def recomputable[Method: Callable[..., Any]](method: Method) -> Method:
    """Marks a module's method. Its arguments and results may mix arrays with static values."""

    @wraps(method)
    def call(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if not enabled.value:
            return method(module, *args, **kwargs)
        traced = []

        def arrays_only(module: nn.Module) -> list[jax.Array]:
            traced.append(method(module, *args, **kwargs))
            return list(filter(_is_array, jax.tree.leaves(traced[-1])))

        arrays = iter(nn.remat(arrays_only)(module))
        return jax.tree.map(lambda leaf: next(arrays) if _is_array(leaf) else leaf, traced[-1])

    return cast(Method, call)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array)
