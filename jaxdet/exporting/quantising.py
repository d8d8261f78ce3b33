"""int8 through onnxruntime's quantiser, for convolutions and what lies between them."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from jaxdet.data import Record
from jaxdet.data.batching import stack, to_images
from jaxdet.data.sizing import Size
from jaxdet.exporting.onnx_graphs import share_weights
from jaxdet.exporting.tracing import trace
from jaxdet.inference.model import ModelPredictor
from jaxdet.inference.standalone import program_name

_KINDS = ("Conv", "Relu", "Pad", "MaxPool", "Add")


def quantise(
    source: ModelPredictor,
    canvases: Iterable[Size],
    exact: Path,
    out: Path,
    records: Sequence[Record],
) -> None:
    """Graphs that differ only in their canvas share the first one's calibration."""
    sensitive = None
    with tempfile.TemporaryDirectory() as scratch:
        for canvas in canvases:
            if sensitive is None:
                traced = trace(source.model, source.variables, canvas, plain=True)
                sensitive = set(map(_contents, traced.sensitive))
            name = program_name(canvas, "onnx")
            model = onnx.load(exact / name)
            onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
            quantization.quantize_static(
                model,
                out / name,
                _Feeds(source, canvas, records),
                op_types_to_quantize=list(_KINDS),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=_chosen(model.graph, sensitive),
                calibration_cache_path=Path(scratch, _layout(model.graph)),
            )
    share_weights(out)


class _Feeds(quantization.CalibrationDataReader):
    def __init__(self, source: ModelPredictor, canvas: Size, records: Sequence[Record]) -> None:
        def feeds() -> Iterator[dict[str, np.ndarray]]:
            for image in (source.sizing(record.image()) for record in records):
                part = image.crop((0, 0, min(image.width, canvas[1]), min(image.height, canvas[0])))
                yield stack([to_images(part, canvas)])._asdict()

        self._feeds = feeds()

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _chosen(graph: onnx.GraphProto, sensitive: set[bytes]) -> list[str]:
    weights = {tensor.name: tensor for tensor in graph.initializer}
    chosen, outputs = [], set[str]()
    for node in graph.node:
        if node.op_type == "Conv" and node.input[1] in weights:
            fits = _contents(onnx.numpy_helper.to_array(weights[node.input[1]])) not in sensitive
        else:
            fits = node.op_type in _KINDS and outputs.issuperset(node.input)
        if fits:
            chosen.append(node.name)
            outputs.update(node.output)
    return chosen


def _contents(weights: np.ndarray) -> bytes:
    """Identifies an array, however the converter has laid it out."""
    return np.sort(weights, axis=None).tobytes()


def _layout(graph: onnx.GraphProto) -> str:
    steps = [(node.op_type, *node.output) for node in graph.node]
    return hashlib.sha256(repr(steps).encode()).hexdigest()
