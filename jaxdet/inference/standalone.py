"""Runs a detector that `jaxdet export` wrote. Each bundle has a copy of this file, as detector.py.

    python detector.py IMAGE...

    from detector import Detector
    (found,) = Detector().predict([uint8_rgb_array], threshold=0.5)

A StableHLO bundle needs JAX and flatbuffers, and an ONNX one onnxruntime. Image files need Pillow.
"""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = 1
MANIFEST, WEIGHTS = "bundle.json", {"stablehlo": "weights.npz", "onnx": "weights.bin"}
_FRACTION_BITS = 22  # of Pillow's filter weights


class Detector:
    def __init__(self, folder: str | os.PathLike[str] = Path(__file__).parent) -> None:
        self.folder = Path(folder)
        self.manifest = json.loads((self.folder / MANIFEST).read_bytes())
        self.runtime, classes = self.manifest["runtime"], self.manifest["classes"]
        self.thresholds = np.array(self.manifest.get("thresholds", [0.5] * len(classes)))
        self.canvases = [(int(height), int(width)) for height, width in self.manifest["canvases"]]
        self._programs: dict[tuple[int, ...], Any] = {}
        if self.runtime == "stablehlo":
            import jax

            with np.load(self.folder / WEIGHTS[self.runtime]) as arrays:
                self.weights = jax.device_put([arrays[f"arr_{i}"] for i in range(len(arrays))])

    def predict(
        self, images: Iterable[Any], threshold: float | None = None
    ) -> list[dict[str, Any]]:
        """For each file or RGB array: its xyxy `boxes`, `scores`, `labels` and `names`.

        A model that segments adds `masks`, each a grid of probabilities that fills its box.
        """
        least = self.thresholds if threshold is None else np.full_like(self.thresholds, threshold)
        return [self._predict_one(_read(image), least) for image in images]

    def prepare(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The resized image at the top left of its canvas, and its height and width there."""
        height, width = self._resized(image.shape[:2])
        pixels = np.zeros((*self.canvas((height, width)), 3), np.uint8)
        resample = partial(_resample, bicubic=self.manifest["sizing"].get("bicubic", False))
        if image.shape[0] - height > 2 * max(image.shape[1] - width, 0):  # in Pillow's order
            pixels[:height, :width] = resample(resample(image, 0, height), 1, width)
        else:
            pixels[:height, :width] = resample(resample(image, 1, width), 0, height)
        return pixels, np.array([height, width], np.int32)

    def canvas(self, size: Sequence[int]) -> tuple[int, int]:
        """The smallest that holds it."""
        return min((h * w, (h, w)) for h, w in self.canvases if h >= size[0] and w >= size[1])[1]

    def run(self, pixels: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
        """From a batch on one canvas to its boxes, scores, labels, validity and any masks."""
        program = self.program(pixels.shape[1:3])
        if self.runtime == "stablehlo":
            return list(map(np.asarray, program(self.weights, pixels, sizes)))
        feeds = ({"pixels": p[None], "sizes": s[None]} for p, s in zip(pixels, sizes, strict=True))
        outputs = zip(*(program.run(None, feed) for feed in feeds), strict=True)
        return list(map(np.concatenate, outputs))

    def program(self, canvas: tuple[int, ...]) -> Any:
        if canvas not in self._programs:
            file = self.folder / program_name(canvas, self.runtime)
            self._programs[canvas] = _open_onnx(file) if self.runtime == "onnx" else _open_xla(file)
        return self._programs[canvas]

    def _predict_one(self, image: np.ndarray, least: np.ndarray) -> dict[str, Any]:
        (pixels, size), extent = self.prepare(image), np.tile(image.shape[1::-1], 2)
        boxes, scores, labels, valid, *masks = (x[0] for x in self.run(pixels[None], size[None]))
        order = np.argsort(-scores, kind="stable")
        is_sure = scores >= least.astype(scores.dtype).take(labels, mode="clip")
        kept = order[(valid & is_sure & np.isfinite(boxes).all(axis=1))[order]]
        return {
            "boxes": (boxes[kept] * extent / np.tile(size[::-1], 2)).clip(0, extent),
            "scores": scores[kept],
            "labels": labels[kept],
            "names": [self.manifest["classes"][label]["name"] for label in labels[kept]],
            **({"masks": masks[0][kept]} if masks else {}),
        }

    def _resized(self, size: Sequence[int]) -> tuple[int, int]:
        sizing = self.manifest["sizing"]
        limit = sizing["long_side"]
        if sizing["stretch"]:
            return limit, limit
        scale = min(limit / max(size), (sizing["short_side"] or limit) / min(size))
        short, long = max(1, round(min(size) * scale)), int(max(size) * scale + 1e-6)
        return (short, long) if size[0] < size[1] else (long, short)


def program_name(canvas: Sequence[int], runtime: str) -> str:
    return f"{canvas[0]}x{canvas[1]}.{runtime}"


def _open_xla(file: Path) -> Any:
    import jax

    return jax.jit(jax.export.deserialize(bytearray(file.read_bytes())).call)


def _open_onnx(file: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if sys.platform == "linux":  # it would count the machine's cores, and not those it may use
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def _read(image: Any) -> np.ndarray:
    if isinstance(image, str | os.PathLike):
        from PIL import Image, ImageOps

        with Image.open(image) as stored:
            upright = ImageOps.exif_transpose(stored)
        if upright.mode.startswith("I;16"):
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        image = upright.convert("RGB")
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise ValueError(
            f"An image is uint8 [height, width, 3], not {pixels.dtype} {pixels.shape}."
        )
    return pixels


def _resample(image: np.ndarray, axis: int, length: int, bicubic: bool) -> np.ndarray:
    """Pillow's filters along one axis, to the last bit."""
    scale = image.shape[axis] / length
    reach, centres = max(scale, 1) * (1 + bicubic), (np.arange(length) + 0.5) * scale
    sources = np.floor(centres - reach + 0.5).astype(int) + np.arange(int(2 * reach) + 1)[:, None]
    gap = abs(sources - centres + 0.5) / max(scale, 1)
    weights = (1 - gap).clip(min=0)
    if bicubic:
        far = (gap < 2) * (((gap - 5) * gap + 8) * gap - 4) * -0.5
        weights = np.where(gap < 1, (1.5 * gap - 2.5) * gap * gap + 1, far)
    weights *= (sources >= 0) & (sources < image.shape[axis])
    weights = weights / weights.sum(axis=0) * 2**_FRACTION_BITS
    weights = (weights + np.copysign(0.5, weights)).astype(np.int32)
    lines = np.ascontiguousarray(image.swapaxes(0, axis))
    total = np.full((length, *lines.shape[1:]), 2 ** (_FRACTION_BITS - 1), np.int32)
    for places, shares in zip(sources, weights, strict=True):
        if shares.any():
            total += lines.take(places, axis=0, mode="clip") * shares[:, None, None]
    return (total >> _FRACTION_BITS).clip(0, 255).astype(np.uint8).swapaxes(0, axis)


if __name__ == "__main__":
    detector = Detector()
    for name in sys.argv[1:]:
        (found,) = detector.predict([name])
        lists = {key: np.asarray(value).tolist() for key, value in found.items()}
        print(json.dumps({"file_name": name, **lists}))
