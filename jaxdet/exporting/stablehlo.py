"""StableHLO programs, one for each canvas, which take any batch size and share their weights."""

from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array

from jaxdet.data.sizing import Size
from jaxdet.exporting.tracing import Traced, trace
from jaxdet.inference.model import ModelPredictor, input_shapes
from jaxdet.inference.standalone import WEIGHTS, program_name

_PLATFORMS = ("cpu", "cuda", "tpu")


def write(source: ModelPredictor, canvases: Iterable[Size], folder: Path) -> None:
    place_of: dict[tuple, int] = {}
    stored: list[np.ndarray] = []
    programs = {}
    for canvas in canvases:
        traced, places = trace(source.model, source.variables, canvas, plain=False), []
        for array in map(np.asarray, traced.weights):
            places.append(
                place_of.setdefault((array.dtype, array.shape, array.tobytes()), len(stored))
            )
            stored += [array] * (places[-1] == len(stored))
        programs[canvas] = traced._replace(weights=[], sensitive=[]), places
    np.savez(folder / WEIGHTS["stablehlo"], *stored)
    for canvas, (traced, places) in programs.items():
        file = folder / program_name(canvas, "stablehlo")
        file.write_bytes(_serialised(traced, places, stored, canvas))


def _serialised(
    traced: Traced, places: list[int], stored: list[np.ndarray], canvas: Size
) -> bytearray:
    """Models are written for a known batch size, so the program for one image is mapped."""

    def detect(weights: list[Array], pixels: Array, sizes: Array) -> list[Array]:
        def one_image(pixels: Array, size: Array) -> list[Array]:
            own = [weights[place] for place in places]
            return [column[0] for column in traced.run(own, pixels[None], size[None])]

        return jax.vmap(one_image)(pixels, sizes)

    images = input_shapes(canvas, *jax.export.symbolic_shape("batch"))
    return jax.export.export(jax.jit(detect), platforms=_PLATFORMS)(stored, *images).serialize()
