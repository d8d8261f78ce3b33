"""3x3 convolution at stride 1 with a quarter of the multiplications (Lavin and Gray, 2016).

Each 4x4 tile of the output comes from a 6x6 tile of the input. Every transform is one matrix
product, which XLA runs far better on a CPU than many small sums. The error is about 1e-5 of the
largest output.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "batch height width channels"]
Kernel = Float[Array, "3 3 inputs outputs"]

_TILE = 4
# Below any of these, the transforms cost more than they save.
_MIN_TILES, _MIN_CHANNELS, _MIN_WORK = 12, 64, 2**19

# Evaluation at, and interpolation from, the points 0, 1, -1, 2, -2 and infinity.
_INPUT = np.array([
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
])  # fmt: skip
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array([
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1, 1, 4, 4, 0],
    [0, 1, -1, 8, -8, 1],
])  # fmt: skip


def pays_off(x: Maps, kernel: Array, stride: int) -> bool:
    """Ignores the batch size, so that an image meets the same arithmetic in any batch."""
    tiles, channels = math.prod(_grid(x)), min(kernel.shape[2:])
    large = tiles >= _MIN_TILES and channels >= _MIN_CHANNELS and tiles * channels**2 >= _MIN_WORK
    return large and (len(kernel), stride) == (3, 1)


def convolve(x: Maps, kernel: Kernel) -> Maps:
    products = _transform(_INPUT, _tiles(x, 1)) @ _transform(
        _KERNEL, kernel.reshape(9, *kernel.shape[2:])
    )
    (batch, height, width, _), (rows, columns) = x.shape, _grid(x)
    tiles = _transform(_OUTPUT, products).reshape(_TILE, _TILE, batch, rows, columns, -1)
    whole = tiles.transpose(2, 3, 0, 4, 1, 5).reshape(batch, _TILE * rows, _TILE * columns, -1)
    return whole[:, :height, :width]


def gradients(x: Maps, kernel: Kernel, gradient: Maps) -> tuple[Maps, Kernel]:
    products = _transform(_INPUT, _tiles(x, 1)).mT @ _transform(_OUTPUT.T, _tiles(gradient, 0))
    by_kernel = _transform(_KERNEL.T, products).reshape(kernel.shape)
    return convolve(gradient, kernel[::-1, ::-1].mT), by_kernel


def _grid(x: Maps) -> tuple[int, int]:
    return math.ceil(x.shape[1] / _TILE), math.ceil(x.shape[2] / _TILE)


def _tiles(x: Maps, margin: int) -> Float[Array, "places tiles channels"]:
    # Slices, not a gather: XLA fuses a gather with the layer before it into one scalar loop.
    (rows, columns), side = _grid(x), _TILE + 2 * margin
    padding = [(margin, margin + -length % _TILE) for length in x.shape[1:3]]
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
    x = jnp.stack([x[:, :, i : i + _TILE * columns : _TILE] for i in range(side)])
    x = jnp.stack([x[:, :, i : i + _TILE * rows : _TILE] for i in range(side)])
    return x.reshape(side * side, -1, x.shape[-1])


def _transform(matrix: np.ndarray, x: Float[Array, "places a b"]) -> Float[Array, "new_places a b"]:
    """Applies `matrix` down and across each tile."""
    both_ways = np.kron(matrix, matrix).astype(x.dtype)
    return (both_ways @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
