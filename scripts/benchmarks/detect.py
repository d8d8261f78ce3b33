"""torchvision's families at batch 1, from an array to its boxes and masks.

Both sides have the same weights, and are checked to find the same best score. The heads are
random, so the table says how many detections pass the usual score threshold.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.common import (
    CLASSES,
    RATIOS,
    has_bfloat16_units,
    median_seconds,
    print_header,
    print_row,
    ratios,
    torch_device,
)
from benchmarks.pairs import FAMILIES, SSD_SIZE, their_pixels, torchvision_pair
from benchmarks.step import configure_peers, random_batch
from jaxdet.data import Category, Sizing
from jaxdet.inference.model import ModelPredictor
from jaxdet.structures import Images

SIZE = (480, 640)


def peer(model: torch.nn.Module, images: Images, half: bool) -> dict[str, np.ndarray]:
    with torch.inference_mode(), torch.autocast(torch_device(), torch.bfloat16, enabled=half):
        (found,) = model(their_pixels(images))
        masks = {"masks": found.pop("masks").gt(0.5).cpu().numpy()} if "masks" in found else {}
        return masks | {key: values.float().cpu().numpy() for key, values in found.items()}


def time_family(name: str, rng: np.random.Generator) -> None:
    size = SSD_SIZE if name == "SSD" else SIZE
    images, targets = random_batch(rng, 1, *size)
    pair = torchvision_pair(name, images, targets)
    pair.theirs.eval().to(torch_device(), memory_format=torch.channels_last)
    classes = tuple(Category(str(id), id) for id in range(CLASSES))

    def ours(products: str) -> Callable[[], Any]:
        predictor = ModelPredictor(
            pair.ours, pair.variables, classes, Sizing(size[1]), None, products
        )

        def detect() -> tuple[np.ndarray, Any]:
            (found,) = predictor.predict(images.pixels[0], threshold=0)
            return found.scores, found.masks

        return detect

    calls = {"ours float32": ours("float32"), "float32": partial(peer, pair.theirs, images, False)}
    if has_bfloat16_units():
        calls["bfloat16"] = partial(peer, pair.theirs, images, True)
        calls["ours bfloat16"] = ours("bfloat16")
    first = {side: call() for side, call in calls.items()}
    theirs = first["float32"]["scores"]
    np.testing.assert_allclose(first["ours float32"][0][: len(theirs[:1])], theirs[:1], rtol=1e-2)
    times = median_seconds(calls, rounds=3, repeats=2)
    for side in filter(lambda side: side.startswith("ours"), times):
        cells = "{1} x {0}".format(*size), len(theirs), side.removeprefix("ours ")
        print_row(name, *cells, f"{1e3 * times[side]:.0f}", *ratios(times, times[side]))


def run(rng: np.random.Generator, chosen: Callable[[str], bool]) -> None:
    configure_peers()
    print_header("Batch 1", "Image", "Detections", "jaxdet's precision", "jaxdet, ms", *RATIOS)
    for name in filter(chosen, FAMILIES):
        time_family(name, rng)
