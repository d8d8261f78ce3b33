"""ONNX graphs, through jax2onnx: one for each canvas, each for one image."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import jax
import jax2onnx
import onnx
import onnxruntime
from jaxtyping import Array
from onnx.external_data_helper import set_external_data

from jaxdet import portable
from jaxdet.data.sizing import Size
from jaxdet.inference.model import ModelPredictor, input_shapes
from jaxdet.inference.standalone import WEIGHTS, program_name
from jaxdet.structures import Detections, Images

_OPSET = 21
_SHARED_FROM_BYTES = 1024
_ERRORS_ONLY = 3
_ALIGNMENT = 64


def write(source: ModelPredictor, canvases: Iterable[Size], folder: Path) -> None:
    def detect(*images: Array) -> tuple[Array, ...]:
        return tuple(jax.tree.leaves(source.apply(source.variables, Images(*images))))

    for canvas in canvases:
        with portable.folding(True), portable.plain(True):
            try:
                graph = jax2onnx.to_onnx(
                    detect,
                    list(input_shapes(canvas)),
                    model_name=type(source.model).__name__,
                    opset=_OPSET,
                    input_names=Images._fields[:2],
                    output_names=Detections._fields[: None if source.needs.masks else -1],
                )
            finally:
                jax.clear_caches()  # of traces that hold the converter's own primitives
        _save_simplified(graph, folder / program_name(canvas, "onnx"))
    share_weights(folder)


def _save_simplified(graph: onnx.ModelProto, file: Path) -> None:
    """onnxruntime's basic level computes the constants, and leaves standard operators only."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(file), _ERRORS_ONLY
    onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    simplified = onnx.load(file)  # which declares every domain that onnxruntime knows
    del simplified.opset_import[:]
    simplified.opset_import.extend(graph.opset_import)
    onnx.save(simplified, file)


def share_weights(folder: Path) -> None:
    """Moves the graphs' large tensors to one file, each stored once. A lone graph stays whole."""
    files = sorted(folder.glob("*.onnx"))
    if len(files) == 1:
        return
    offsets: dict[bytes, int] = {}
    with (folder / WEIGHTS["onnx"]).open("wb") as shared:
        for file in files:
            graph = onnx.load(file)
            for tensor in graph.graph.initializer:
                if len(content := tensor.raw_data) >= _SHARED_FROM_BYTES:
                    if (key := hashlib.sha256(content).digest()) not in offsets:
                        shared.write(bytes(-shared.tell() % _ALIGNMENT))
                        offsets[key] = shared.tell()
                        shared.write(content)
                    set_external_data(tensor, WEIGHTS["onnx"], offsets[key], len(content))
                    tensor.ClearField("raw_data")
            file.write_bytes(graph.SerializeToString())
