"""Reading `pytorch_model.bin`, which is all that some published models have.

It is a zip of raw arrays, and a pickle that names them. The pickle may call only what is here.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

_TYPES: dict[str, Any] = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": jnp.bfloat16,
    "LongStorage": np.int64,
}


def load_file(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        tensors = dict(_Unpickler(archive, index).load())
    if not all(isinstance(tensor, np.ndarray) for tensor in tensors.values()):
        raise ValueError("it holds more than tensors")
    return tensors


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, index: str) -> None:
        super().__init__(archive.open(index))
        self._archive, self._folder = archive, index.removesuffix(".pkl")

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _TYPES:
            return name
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda values, offset, shape, strides, *_: _view(values, offset, shape, strides)
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        raise ValueError(f"it asks to run {module}.{name}")

    def persistent_load(self, reference: Any) -> np.ndarray:
        _, kind, key, *_ = reference
        return np.frombuffer(self._archive.read(f"{self._folder}/{key}"), _TYPES[kind])


def _view(values: np.ndarray, offset: int, shape: tuple, strides: tuple) -> np.ndarray:
    """NumPy checks that it lies within the values."""
    size = values.itemsize
    return np.ndarray(
        shape, values.dtype, values.view("u1"), offset * size, [n * size for n in strides]
    )
