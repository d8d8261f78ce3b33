"""DETR-R50 at batch 1, from a file to its boxes, beside transformers.

The images are those under JAXDET_TEST_DATA, which also calibrate int8.
"""

import os
import tempfile
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

import jaxdet
from benchmarks.common import (
    has_bfloat16_units,
    median_seconds,
    print_header,
    print_row,
    torch_device,
)
from jaxdet.cli.printing import print_profiles
from jaxdet.data import open_dataset

MODEL, IMAGES, THRESHOLD = "facebook/detr-resnet-50", 6, 0.5


def peer(half: bool) -> Callable[[Path], Any]:
    processor, device = transformers.AutoImageProcessor.from_pretrained(MODEL), torch_device()
    model = transformers.DetrForObjectDetection.from_pretrained(MODEL).eval()
    model = model.to(
        device, torch.bfloat16 if half else torch.float32, memory_format=torch.channels_last
    )

    @torch.inference_mode()
    def detect(file: Path) -> np.ndarray:
        image = Image.open(file).convert("RGB")
        pixels = processor(image, return_tensors="pt")["pixel_values"]
        outputs = model(pixels.to(device, model.dtype, memory_format=torch.channels_last))
        (found,) = processor.post_process_object_detection(outputs, THRESHOLD, [image.size[::-1]])
        return found["boxes"][found["scores"].argsort(descending=True)].float().cpu().numpy()

    return detect


def ours(model: Any, **overrides: Any) -> Callable[[Path], Any]:
    predictor = jaxdet.load(model, overrides=overrides)
    return lambda file: predictor.predict(file, THRESHOLD)[0].boxes


def run(rng: np.random.Generator) -> None:
    if "JAXDET_TEST_DATA" not in os.environ:
        print("\nPrediction is not timed, since JAXDET_TEST_DATA names no folder.")
        return
    data = Path(os.environ["JAXDET_TEST_DATA"], "coco_val2017_74")
    records = [r for r in open_dataset(data).split().records if r.size == (480, 640)]
    files = [records[index].source for index in rng.permutation(len(records))[:IMAGES]]
    sides = {"transformers": peer(half=False)}
    if has_bfloat16_units():
        sides["transformers, bfloat16"] = peer(half=True)
        sides["predict, bfloat16"] = ours(MODEL, precision="bfloat16")
    sides["predict"] = ours(MODEL)
    with tempfile.TemporaryDirectory() as scratch:
        sides["StableHLO"] = ours(jaxdet.export(MODEL, Path(scratch, "xla")))
        sides["ONNX"] = ours(jaxdet.export(MODEL, Path(scratch, "onnx"), "onnx"))
        small = jaxdet.export(MODEL, Path(scratch, "int8"), data=data, int8=True)
        print_profiles(small.profiles)
        sides["ONNX, int8"] = ours(small)
        best = {name: detect(files[0])[0] for name, detect in sides.items()}
        for name in ("predict", "StableHLO", "ONNX"):
            np.testing.assert_allclose(
                best[name], best["transformers"].clip(0, (640, 480) * 2), atol=2
            )
        calls = {n: lambda f=f, own=cycle(files): f(next(own)) for n, f in sides.items()}  # noqa: B008
        seconds = median_seconds(calls, rounds=3, repeats=IMAGES)
    peers = [name for name in sides if name.startswith("transformers")]
    print_header("DETR-R50, 640x480 at 800 px", "ms", *(f"Against {name}" for name in peers))
    for name, own in seconds.items():
        print_row(name, f"{1000 * own:.0f}", *(f"{seconds[other] / own:.2f}x" for other in peers))
