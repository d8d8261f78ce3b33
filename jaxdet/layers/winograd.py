"""3x3 convolution at stride 1 with far fewer multiplications (Lavin and Gray, 2016).

Each tile of the output comes from a tile of the input that is two cells larger. Every transform is
one matrix product, which XLA runs far better on a CPU than many small sums. The tiles of all the
maps that share a kernel go through those products together. The error is about 1e-5 of the largest
output.
"""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "batch height width channels"]
Kernel = Float[Array, "3 3 inputs outputs"]
Tiles = Float[Array, "places tiles channels"]

# Below any of these, the transforms cost more than they save.
_MIN_CELLS, _MIN_CHANNELS, _MIN_WORK = 64, 64, 2**23
# On few cells the kernel's transform dominates, and that of small tiles is cheaper.
_MIN_CELLS_FOR_LARGE_TILES = 14 * 14


@dataclass(frozen=True)
class Winograd:
    """The matrices evaluate polynomials at a few points, and interpolate from them."""

    of_input: np.ndarray
    of_kernel: np.ndarray
    of_output: np.ndarray

    @classmethod
    def at(cls, *points: float) -> Winograd:
        """These points, and infinity."""

        def values(terms: int) -> np.ndarray:
            return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

        return cls(np.linalg.inv(values(len(points) + 1)).T, values(3), values(len(points) - 1).T)

    def convolve(self, maps: list[Maps], kernel: Kernel) -> list[Maps]:
        kernels = _transform(self.of_kernel, kernel.reshape(9, *kernel.shape[2:]))
        tiles = _transform(self.of_output, _transform(self.of_input, self._cut(maps, 1)) @ kernels)
        return self._paste(tiles, maps)

    def gradients(
        self, maps: list[Maps], kernel: Kernel, by_output: list[Maps]
    ) -> tuple[list[Maps], Kernel]:
        inputs = _transform(self.of_input, self._cut(maps, 1))
        products = inputs.mT @ _transform(self.of_output.T, self._cut(by_output, 0))
        by_kernel = _transform(self.of_kernel.T, products).reshape(kernel.shape)
        return self.convolve(by_output, kernel[::-1, ::-1].mT), by_kernel

    def _grid(self, x: Maps) -> tuple[int, ...]:
        return len(x), *(math.ceil(length / len(self.of_output)) for length in x.shape[1:3])

    def _cut(self, maps: list[Maps], margin: int) -> Tiles:
        step = len(self.of_output)
        side = step + 2 * margin

        # Slices, not a gather: XLA fuses a gather with the layer before it into one scalar loop.
        def cut(x: Maps) -> Tiles:
            _, rows, columns = self._grid(x)
            padding = [(margin, margin + -length % step) for length in x.shape[1:3]]
            x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
            x = jnp.stack([x[:, :, i : i + step * columns : step] for i in range(side)])
            x = jnp.stack([x[:, :, i : i + step * rows : step] for i in range(side)])
            return x.reshape(side * side, -1, x.shape[-1])

        return jnp.concatenate([cut(x) for x in maps], axis=1)

    def _paste(self, tiles: Tiles, like: list[Maps]) -> list[Maps]:
        step, ends = len(self.of_output), np.cumsum([math.prod(self._grid(x)) for x in like])

        def paste(tiles: Tiles, x: Maps) -> Maps:
            (batch, rows, columns), (_, height, width, _) = self._grid(x), x.shape
            whole = tiles.reshape(step, step, batch, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
            return whole.reshape(batch, step * rows, step * columns, -1)[:, :height, :width]

        return list(map(paste, jnp.split(tiles, ends[:-1], axis=1), like, strict=True))


SMALL_TILES = Winograd.at(0, 1, -1)
LARGE_TILES = Winograd.at(0, 5 / 8, -5 / 8, 3 / 2, -3 / 2)  # half the error of the usual 1 and 2


def form_that_pays_off(maps: list[Maps], kernel: Array) -> Winograd | None:
    """Ignores the batch size, so that an image meets the same arithmetic in any batch."""
    cells, channels = sum(x.shape[1] * x.shape[2] for x in maps), min(kernel.shape[2:])
    large = cells >= _MIN_CELLS and channels >= _MIN_CHANNELS and cells * channels**2 >= _MIN_WORK
    if len(kernel) != 3 or not large:
        return None
    return LARGE_TILES if cells >= _MIN_CELLS_FOR_LARGE_TILES else SMALL_TILES


def _transform(matrix: np.ndarray, x: Float[Array, "places a b"]) -> Float[Array, "new_places a b"]:
    """Applies `matrix` down and across each tile."""
    both_ways = np.kron(matrix, matrix).astype(x.dtype)
    return (both_ways @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
