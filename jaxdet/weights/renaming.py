"""From PyTorch's tensor names and layouts to Flax's."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jaxdet.errors import UserError
from jaxdet.structures import STATISTICS

Rules = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]

_LEAVES = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "variance"}


def rename(tensors: Mapping[str, np.ndarray], rules: Rules, source: str) -> dict[str, np.ndarray]:
    """Variables by path. The first rule to match a module's name gives its path; "" drops it."""
    variables = {}
    for name, tensor in tensors.items():
        module, _, leaf = name.rpartition(".")
        path = _module_path(module, rules)
        if path is None:
            raise UserError(f"{source}: unknown tensor '{name}'. This variant is not supported.")
        if path and leaf != "num_batches_tracked":
            key, value = _variable(path, leaf, tensor.astype(np.float32, copy=False))
            variables[key] = value
    return variables


def _module_path(module: str, rules: Rules) -> str | None:
    for pattern, path in rules:
        if match := re.fullmatch(pattern, module):
            return path(match) if callable(path) else match.expand(path)
    return None


def _variable(path: str, leaf: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    if path.startswith("backbone/") and path.endswith("/norm"):
        return f"constants/{path}/{_LEAVES[leaf]}", tensor
    if leaf.startswith("running_"):
        return f"{STATISTICS}/{path}/{_LEAVES[leaf]}", tensor
    if path.endswith(("_positions", "/embeddings")):
        return f"params/{path}", tensor
    if tensor.ndim == 1:
        return f"params/{path}/{_LEAVES[leaf]}", tensor
    if tensor.ndim == 4 and path != "projection":  # DETR's one convolution is our dense layer
        return f"params/{path}/kernel", tensor.transpose(2, 3, 1, 0)
    return f"params/{path}/kernel", tensor.reshape(len(tensor), -1).T
