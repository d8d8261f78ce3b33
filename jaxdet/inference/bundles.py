"""Predictors for exported bundles. They run this package's code, and never the bundle's own."""

import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxdet import runtime
from jaxdet.config import require
from jaxdet.data import Category, Sizing
from jaxdet.data.batching import stack
from jaxdet.data.readers.files import read_json
from jaxdet.data.sizing import Size
from jaxdet.errors import UserError
from jaxdet.inference import standalone
from jaxdet.inference.predictor import Predictor, Stages
from jaxdet.structures import Detections, Images


def is_bundle(folder: Path) -> bool:
    return (folder / standalone.MANIFEST).is_file()


def require_onnx(*packages: str) -> None:
    missing = [name for name in packages if not importlib.util.find_spec(name)]
    require(
        not missing,
        f'ONNX needs {" and ".join(missing)}. In jaxdet\'s folder, run: pip install ".[onnx]"',
    )


class BundlePredictor(Predictor):
    def __init__(self, folder: Path) -> None:
        manifest = read_json(folder / standalone.MANIFEST)
        require(
            isinstance(manifest, dict) and manifest.get("format") == standalone.FORMAT,
            f"{folder} is not in bundle format {standalone.FORMAT}. If a newer jaxdet wrote it, "
            "upgrade; otherwise export the model again.",
        )
        if manifest.get("runtime") == "onnx":
            require_onnx("onnxruntime")
        else:
            runtime.configure()
        with _damage_explained(folder):
            self.bundle = standalone.Detector(folder)
            classes = tuple(Category(**entry) for entry in manifest["classes"])
            super().__init__(classes, Sizing(**manifest["sizing"]), manifest["trained_on"])
        self.thresholds = self.bundle.thresholds

    def canvas(self, resized: Size) -> Size:
        return self.bundle.canvas(resized)

    def detect(self, rows: Iterable[Images]) -> Iterator[Detections]:
        for row in rows:
            yield Detections(
                *(column[0] for column in self._detect(stack([row])) if column is not None)
            )

    def stages(self, batch: Images) -> Stages:
        self._detect(batch)
        return Stages(self._detect, lambda detections: detections, None)

    def cost(self, canvas: Size) -> dict[str, int]:
        manifest, files = self.bundle.manifest, self.bundle.folder.iterdir()
        return {
            "parameters": manifest["parameters"],
            "weight_bytes": sum(file.stat().st_size for file in files if file.is_file()),
            "flops": manifest["flops"][self.bundle.canvases.index(canvas)],
        }

    def _detect(self, batch: Images) -> Detections:
        with _damage_explained(self.bundle.folder):
            self.bundle.program(batch.pixels.shape[1:3])
        return Detections(*self.bundle.run(*batch[:2]))  # type: ignore[arg-type]


@contextmanager
def _damage_explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtimes' parsers raise many kinds
        raise UserError(
            f"{folder}: the bundle cannot be opened ({type(error).__name__}: {str(error)[:200]}). "
            "Copy the whole folder again, or export the model again."
        ) from None
