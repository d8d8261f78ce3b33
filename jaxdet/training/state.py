"""What training carries from step to step."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from jaxdet.structures import Variables
from jaxdet.training.optimizer import Optimizer


class State(NamedTuple):
    """Parameters are flat, by path. No gradient is computed for `frozen` ones."""

    trainable: dict[str, Array]
    frozen: dict[str, Array]
    other_collections: Variables
    optimizer: optax.OptState

    @classmethod
    def create(
        cls, variables: Variables, optimizer: Optimizer, moments: dict[str, Any] | None = None
    ) -> "State":
        """On the host. `moments` continues an earlier state's optimiser."""
        frozen = flatten_dict(variables["params"], sep="/")
        trainable = {path: frozen.pop(path) for path in optimizer.trainable(frozen)}
        others = {name: tree for name, tree in variables.items() if name != "params"}

        def initial(path: Any, shape: jax.ShapeDtypeStruct) -> np.ndarray:
            return moments[_key(path)] if moments else np.zeros(shape.shape, shape.dtype)

        shapes = jax.eval_shape(lambda params: optimizer.transformation().init(params), trainable)
        return cls(trainable, frozen, others, jax.tree.map_with_path(initial, shapes))

    @property
    def variables(self) -> Variables:
        params = unflatten_dict(self.trainable | self.frozen, sep="/")
        return {"params": params, **self.other_collections}

    @property
    def moments(self) -> dict[str, Any]:
        """The optimiser's arrays under plain names, for storing."""
        return {_key(path): leaf for path, leaf in jax.tree.leaves_with_path(self.optimizer)}


def _key(path: Any) -> str:
    return jax.tree_util.keystr(path[1:], simple=True, separator="-").replace("/", "-")
