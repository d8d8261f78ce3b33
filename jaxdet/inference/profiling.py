"""What a detector costs: its size, its arithmetic and its time, stage by stage."""

import io
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
from PIL import Image

from jaxdet.data import Category, Split
from jaxdet.data.batching import stack
from jaxdet.data.images import ImageLike, read_image, upright_size
from jaxdet.data.sizing import Size
from jaxdet.evaluation import Protocol, Scores
from jaxdet.inference.predictor import Predictor, Stages
from jaxdet.inference.views import to_prediction
from jaxdet.structures import Detections

_TIMED_IMAGES, _STAND_IN_SIZE = 32, (480, 640)
_FEWEST_ROUNDS, _MOST_ROUNDS, _SECONDS = 3, 200, 1.5


@dataclass(frozen=True)
class Latency:
    """Median milliseconds an image, with each stage waiting for the one before.

    `compile_seconds` is paid once for each shape, and is short if the cache has the program.
    """

    batch_size: int
    reading: float
    preprocessing: float
    network: float
    postprocessing: float
    compile_seconds: float
    working_bytes: int | None

    @property
    def total(self) -> float:
        return self.reading + self.preprocessing + self.network + self.postprocessing


@dataclass(frozen=True)
class Profile:
    """`flops` are for one image on `canvas`, with a multiply-add as two."""

    name: str
    image_size: int
    canvas: Size
    parameters: int
    weight_bytes: int
    flops: int
    latencies: list[Latency]
    scores: Scores | None

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "latencies": [asdict(each) | {"total": each.total} for each in self.latencies],
            "scores": self.scores and self.scores.to_json(),
        }


def profile(
    name: str,
    predictor: Predictor,
    truth: tuple[Split, tuple[Category, ...]] | None,
    batch_sizes: Sequence[int],
) -> Profile:
    """Times the images of the commonest canvas. Without `truth`, a JPEG of noise stands in."""
    sources = [r.stored() for r in truth[0].spread(_TIMED_IMAGES).records] if truth else [_jpeg()]
    canvases = [predictor.canvas(predictor.sizing.resized(upright_size(s))) for s in sources]
    ((canvas, _),) = Counter(canvases).most_common(1)
    alike = [source for source, own in zip(sources, canvases, strict=True) if own == canvas]
    return Profile(
        name,
        predictor.sizing.long_side,
        canvas,
        latencies=[_latency(predictor, alike, size) for size in batch_sizes],
        scores=Protocol().score(*truth, predictor.results(*truth)) if truth else None,
        **predictor.cost(canvas),
    )


def _latency(predictor: Predictor, sources: Sequence[ImageLike], batch_size: int) -> Latency:
    example = stack([predictor.prepare(read_image(sources[0]))] * batch_size)
    start = time.perf_counter()
    stages = predictor.stages(example)
    compiling = time.perf_counter() - start
    stages.decode(stages.network(example))
    endless, rounds = cycle(sources), list[list[float]]()
    while len(rounds) < _FEWEST_ROUNDS or (
        len(rounds) < _MOST_ROUNDS and sum(map(sum, rounds)) < _SECONDS
    ):
        rounds.append(_one_round(predictor, stages, list(islice(endless, batch_size))))
    medians = [1000 * statistics.median(own) / batch_size for own in zip(*rounds, strict=True)]
    reading, preprocessing, network, postprocessing = medians
    return Latency(
        batch_size, reading, preprocessing, network, postprocessing, compiling, stages.working_bytes
    )


def _one_round(predictor: Predictor, stages: Stages, sources: list[ImageLike]) -> list[float]:
    seconds = []

    def timed(stage: Callable[[Any], Any], argument: Any) -> Any:
        start = time.perf_counter()
        result = stage(argument)
        seconds.append(time.perf_counter() - start)
        return result

    def finish(raw: Any) -> None:
        columns = stages.decode(raw)
        for index, size in enumerate(image.size[::-1] for image in images):
            own = Detections(*(column[index] for column in columns if column is not None))
            to_prediction(own, predictor.sizing.resized(size), size, predictor.classes)

    images = timed(lambda files: list(map(read_image, files)), sources)
    batch = timed(lambda images: stack(list(map(predictor.prepare, images))), images)
    timed(finish, timed(stages.network, batch))
    return seconds


def _jpeg() -> bytes:
    height, width = _STAND_IN_SIZE
    coarse = np.random.default_rng(0).integers(
        256, size=(height // 8, width // 8, 3), dtype="uint8"
    )
    Image.fromarray(coarse).resize((width, height)).save(file := io.BytesIO(), "jpeg", quality=90)
    return file.getvalue()
