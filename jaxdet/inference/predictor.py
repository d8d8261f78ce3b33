"""A detector with its weights, class names and preprocessing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from flax import errors
from PIL import Image

from jaxdet import parallel, precision
from jaxdet.data import Category, DataLike, Record, Sizing, open_dataset
from jaxdet.data.batching import to_images
from jaxdet.data.images import ImageLike, read_image
from jaxdet.data.paths import image_files
from jaxdet.detector import Detector
from jaxdet.errors import UserError, some_of
from jaxdet.evaluation import Prediction, Scores, score_coco
from jaxdet.evaluation.classes import unknown_classes
from jaxdet.inference.streaming import map_rows, to_prediction
from jaxdet.structures import DEFAULT_THRESHOLD, Images, Variables
from jaxdet.terminal import note, progress_bar


class Predictor:
    def __init__(
        self,
        model: Detector,
        variables: Variables,
        classes: tuple[Category, ...],
        sizing: Sizing,
        trained_on: str | None = None,
        products: str = precision.FULL,
    ) -> None:
        """`trained_on` is the fingerprint of the dataset that the weights were fitted to."""
        self.model, self.variables, self.classes, self.sizing = model, variables, classes, sizing
        self._trained_on = trained_on
        self._devices = parallel.Devices.all()

        def detect(weights: Variables, images: Images) -> Any:
            with precision.products_in(precision.resolve(products, self._devices.members[0])):
                return model.apply(weights, images, method="detect")

        self._detect = partial(self._devices.map(detect), self._devices.replicate(variables))

    def predict(
        self, images: ImageLike | Iterable[ImageLike], threshold: float = DEFAULT_THRESHOLD
    ) -> list[Prediction]:
        """One prediction an image, in order. Takes files, folders, RGB arrays and PIL images."""
        if not 0 <= threshold <= 1:
            raise UserError(f"The threshold is a score from 0 to 1, not {threshold}.")
        sources = list(_each_image(images))
        found = self._run(map(read_image, sources), len(sources))
        return [prediction.select(prediction.scores >= threshold) for prediction in found]

    def evaluate(self, data: DataLike, split: str | None = None) -> Scores:
        """COCO's figures on a split: by default `val`, else `test`, else the only one."""
        dataset = open_dataset(data)
        if dataset.fingerprint == self._trained_on:
            dataset = dataset.for_training()  # holds out the images that training held out
        chosen = dataset.split(split)
        if unknown := unknown_classes(dataset.classes, self.classes, dataset.source, "the model"):
            note(f"The model does not know {some_of(unknown)}. Any such objects count as missed.")
        chosen.verify()
        records = chosen.records
        return score_coco(
            records, dataset.classes, self._run(map(Record.image, records), len(records))
        )

    def _run(self, images: Iterable[Image.Image], count: int) -> list[Prediction]:
        sizes = []

        def prepare(image: Image.Image) -> tuple[Images]:
            sizes.append((image.height, image.width))
            resized = self.sizing(image)
            return (to_images(resized, self.sizing.canvas((resized.height, resized.width))),)

        found = {}
        with progress_bar() as bar, _misfits_explained():
            outputs = map_rows(self._detect, map(prepare, images), count, self._devices)
            for index, detections in bar.track(outputs, count, description="Detecting"):
                size = sizes[index]
                found[index] = to_prediction(
                    detections, self.sizing.resized(size), size, self.classes
                )
        return [found[index] for index in range(count)]


@contextmanager
def _misfits_explained() -> Iterator[None]:
    try:
        yield
    except (errors.ScopeParamNotFoundError, errors.ScopeParamShapeError) as error:
        raise UserError(
            f"The weights do not fit the model: {error}\n"
            "Use the configuration, or the experiment file, that they were trained with."
        ) from None


def _each_image(images: ImageLike | Iterable[ImageLike]) -> Iterator[ImageLike]:
    if isinstance(images, str | os.PathLike):
        yield from image_files(Path(images))
    elif (
        not isinstance(images, Iterable)
        or isinstance(images, bytes)
        or getattr(images, "ndim", 4) != 4
    ):
        yield images  # type: ignore[misc]
    else:
        for image in images:
            yield from _each_image(image)
