"""int8 through onnxruntime's quantiser, for convolutions and what lies between them.

Dense layers stay in float. In DETR they would save a sixth of the time, and cost another AP.
"""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import to_array
from onnxruntime import quantization

from jaxdet.data import Record
from jaxdet.data.batching import stack, to_images
from jaxdet.data.sizing import Size
from jaxdet.exporting.onnx_graphs import share_weights
from jaxdet.exporting.tracing import trace
from jaxdet.inference.model import ModelPredictor
from jaxdet.inference.standalone import program_name

_KINDS = ("Conv", "Relu", "Add")


def quantise(
    source: ModelPredictor,
    canvases: Iterable[Size],
    exact: Path,
    out: Path,
    records: Sequence[Record],
) -> None:
    """Graphs that differ only in their canvas share the first one's calibration."""
    sensitive: set[bytes] | None = None
    with tempfile.TemporaryDirectory() as scratch, _quietly():
        for canvas in canvases:
            if sensitive is None:
                traced = trace(source.model, source.variables, canvas, plain=True)
                sensitive = set(map(_contents, traced.sensitive))
            name = program_name(canvas, "onnx")
            model = onnx.load(exact / name)
            if not (chosen := _chosen(model.graph, sensitive)):
                raise ValueError("it has no convolutions for int8 to speed up")
            quantization.quantize_static(
                model,
                out / name,
                _Feeds(source, canvas, records),
                op_types_to_quantize=list(_KINDS),
                per_channel=True,
                reduce_range=True,  # or products overflow on a CPU without VNNI
                extra_options={"CalibMovingAverage": True},  # the mean of the images' extremes
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=chosen,
                calibration_cache_path=Path(scratch, _layout(model.graph)),
            )
    share_weights(out)


@contextmanager
def _quietly() -> Iterator[None]:
    """The quantiser advises, through the root logger, steps that have been taken.

    It also takes the ranges of masked scores, which overflow and are never used.
    """
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            yield
    finally:
        logging.disable(before)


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
    """Without the heads, nor the first convolution, whose rounding costs more than all others'."""
    allowed = {t.name for t in graph.initializer if _contents(to_array(t)) not in sensitive}
    allowed -= set([node.input[1] for node in graph.node if node.op_type == "Conv"][:1])
    chosen, outputs = [], set[str]()
    for node in graph.node:
        if node.op_type == "Conv":
            fits = node.input[1] in allowed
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
