"""A detector with its class names and preprocessing, whatever runs it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from jaxdet.config import require
from jaxdet.data import Category, DataLike, Dataset, Record, Sizing, Split, open_dataset
from jaxdet.data.batching import to_images, to_proposals
from jaxdet.data.images import ImageLike
from jaxdet.data.record import as_proposals, require_proposals
from jaxdet.data.sizing import Size
from jaxdet.errors import UnreadableImagesError, UserError, some_of
from jaxdet.evaluation import Prediction, Predictions, Protocol, Results, Scores
from jaxdet.evaluation.classes import unknown_classes
from jaxdet.inference.seams import merge
from jaxdet.inference.tiling import Tiling
from jaxdet.inference.views import Plan, each_image, planned, to_prediction
from jaxdet.prompting import PromptsLike
from jaxdet.structures import DEFAULT_THRESHOLD, Detections, Explanation, Images, Needs
from jaxdet.terminal import note, tracked

ImagesLike = ImageLike | Iterable[ImageLike]


class Stages(NamedTuple):
    """Detection for batches of one shape, compiled, in two calls that wait for their results."""

    network: Callable[[Images], Any]
    decode: Callable[[Any], Detections]
    working_bytes: int | None


class Predictor(ABC):
    name = "a model"
    needs = Needs()

    def __init__(
        self, classes: tuple[Category, ...], sizing: Sizing, trained_on: str | None
    ) -> None:
        """`trained_on` is the fingerprint of the dataset that the weights were fitted to."""
        self.classes, self.sizing, self.trained_on = classes, sizing, trained_on
        self.thresholds = np.full(len(classes), DEFAULT_THRESHOLD)

    @abstractmethod
    def detect(self, rows: Iterable[Images]) -> Iterator[Detections]:
        """For prepared images, one by one and in order."""

    @abstractmethod
    def stages(self, batch: Images) -> Stages: ...

    @abstractmethod
    def cost(self, canvas: Size) -> dict[str, int]:
        """`parameters`, `weight_bytes`, and `flops` for one image."""

    def watched(self, watch: Callable[[Explanation], None]) -> Predictor:
        """The same predictor, which hands over each image's explanation, if the model has any."""
        return self

    def prompted(
        self, prompts: PromptsLike | None = None, templates: str | Iterable[str] = ()
    ) -> Predictor:
        """An open-vocabulary model that finds these: phrases, or prompts by the name of each class.

        Each phrase is put in all `templates`, such as "a photo of a {}", and those are averaged.
        """
        raise UserError(
            f"This model takes no prompts. It finds only {some_of(c.name for c in self.classes)}. "
            "Leave them out, or use an open-vocabulary model such as google/owlvit-base-patch32."
        )

    def for_classes(self, classes: tuple[Category, ...]) -> Self:
        """To be scored on these. An open-vocabulary model with no prompts is asked their names."""
        return self

    def require_classes(self) -> None:
        require(
            bool(self.classes),
            "This model finds what it is asked for, and has no prompt. "
            "Add --prompt cat, or in Python use model.prompted(['cat']).",
        )

    def canvas(self, resized: Size) -> Size:
        return self.sizing.canvas(resized)

    def prepare(self, image: Image.Image) -> Images:
        resized = self.sizing(image)
        return to_images(resized, self.canvas((resized.height, resized.width)))

    def predict(
        self,
        images: ImagesLike,
        threshold: float | None = None,
        tiling: Tiling | None = None,
        proposals: Iterable[ArrayLike] | None = None,
        prompts: PromptsLike | None = None,
    ) -> Predictions:
        """One prediction an image, in order. Takes files, folders, RGB arrays and PIL images.

        If files cannot be read, it finishes the rest, and raises an error that holds them all.
        A model that takes `proposals` needs xyxy boxes for each image. `prompts` are as for
        `prompted`. Without a `threshold`, each class has its own among `thresholds`.
        """
        sources = list(each_image(images))
        stream = self.stream(sources, threshold, tiling, proposals, prompts)
        found = Predictions(tracked(stream, len(sources), "Detecting"))
        if errors := [prediction.error for prediction in found if prediction.error]:
            raise UnreadableImagesError(
                f"{some_of(errors, 3)}\nThis error's `predictions` has the results of the other "
                f"{len(found) - len(errors)} images.",
                found,
            )
        return found

    def stream(
        self,
        images: ImagesLike,
        threshold: float | None = None,
        tiling: Tiling | None = None,
        proposals: Iterable[ArrayLike] | None = None,
        prompts: PromptsLike | None = None,
    ) -> Iterator[Prediction]:
        """As `predict`, holding only a few batches. A bad file's prediction has an `error`."""
        if prompts is not None:
            return self.prompted(prompts).stream(images, threshold, tiling, proposals)
        self.require_classes()
        require(
            0 <= (threshold or 0) <= 1, f"The threshold is a score from 0 to 1, not {threshold}."
        )
        least = self.thresholds if threshold is None else np.full(len(self.classes), threshold)
        require(proposals is None or bool(self.needs.proposals), "This model takes no proposals.")
        everything = self._run(each_image(images), tiling, () if proposals is None else proposals)
        return (
            found.select(found.scores >= least[found.labels].astype(found.scores.dtype))
            for found in everything
        )

    def evaluate(
        self,
        data: DataLike,
        split: str | None = None,
        *,
        protocol: str = "coco",
        iou: float | None = None,
        max_detections: int | None = None,
        tiling: Tiling | None = None,
    ) -> Scores:
        """A protocol's figures on a split: by default `val`, else `test`, else the only one."""
        rules, dataset = Protocol(protocol, iou, max_detections), open_dataset(data)
        asked = self.for_classes(dataset.classes)
        rules.check(chosen := asked.open(dataset).split(split))
        return rules.score(chosen, dataset.classes, asked.results(chosen, dataset.classes, tiling))

    def open(self, data: DataLike) -> Dataset:
        """Holds out the images that training held out, and checks the classes."""
        dataset = open_dataset(data)
        dataset.note_origin()
        if unknown := unknown_classes(dataset.classes, self.classes, dataset.source, "the model"):
            note(f"The model does not know {some_of(unknown)}. Any such objects count as missed.")
        return dataset.for_training() if dataset.fingerprint == self.trained_on else dataset

    def results(
        self, split: Split, classes: tuple[Category, ...], tiling: Tiling | None = None
    ) -> Results:
        split.verify()
        if self.needs.proposals:
            require_proposals(split.records)
        proposals = (record.proposals for record in split.records)
        predictions, stream = [], self._run(map(Record.stored, split.records), tiling, proposals)
        for found in tracked(stream, len(split.records), "Detecting"):
            if found.error:
                raise UserError(found.error)
            predictions.append(replace(found, source=None))
        return Results.of(predictions, classes)

    def _run(
        self, sources: Iterable[ImageLike], tiling: Tiling | None, proposals: Iterable[Any]
    ) -> Iterator[Prediction]:
        require(not (tiling and self.needs.proposals), "A model of proposals cannot take tiles.")
        plans, supplied = deque[Plan](), iter(proposals)

        def rows() -> Iterator[Images]:
            for plan, own in planned(sources, self.prepare, tiling):
                plans.append(plan)
                if self.needs.proposals:
                    own = self._with_proposals(own, plan, next(supplied, None))
                yield from own

        outputs = self.detect(rows())
        for first in outputs:
            while plans[0].error:
                yield self._assembled(plans.popleft(), ())
            plan = plans.popleft()
            yield self._assembled(plan, chain([first], islice(outputs, len(plan.views) - 1)))
        yield from (self._assembled(plan, ()) for plan in plans)

    def _with_proposals(self, rows: Iterable[Images], plan: Plan, boxes: Any) -> Iterator[Images]:
        require(boxes is not None, "This model needs `proposals` for each image, from Python.")
        for row in rows:
            scale = np.tile(np.asarray(row.sizes)[::-1] / plan.views[0, 2:], 2)
            scaled = as_proposals(boxes) * scale
            yield row._replace(proposals=to_proposals(scaled, self.needs.proposals))

    def _assembled(self, plan: Plan, outputs: Iterable[Detections]) -> Prediction:
        if plan.error:
            nothing = np.zeros((0, 4)), np.zeros(0), np.zeros(0, int)
            return Prediction(*nothing, self.classes, plan.source, plan.error)
        sizes = ((bottom - top, right - left) for left, top, right, bottom in plan.views.tolist())
        found = [
            to_prediction(detections, self.sizing.resized(size), size, self.classes)
            for detections, size in zip(outputs, sizes, strict=True)
        ]
        return replace(merge(found, plan.views), source=plan.source)
