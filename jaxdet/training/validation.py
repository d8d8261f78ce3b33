"""Scoring the weights under training on the validation split."""

from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxdet import config, parallel
from jaxdet.data import Dataset
from jaxdet.data.batching import load_sample, slots_for, to_arrays
from jaxdet.detector import Detector
from jaxdet.evaluation import Prediction, Scores, score_coco
from jaxdet.inference.streaming import map_rows, to_prediction
from jaxdet.structures import Detections, Images, Losses, Targets, Term, Variables
from jaxdet.training.experiment import Experiment
from jaxdet.training.step import Scalars


class Validation(NamedTuple):
    scores: Scores
    loss: float
    predictions: list[Prediction]


class Validator:
    def __init__(self, experiment: Experiment, dataset: Dataset, devices: parallel.Devices) -> None:
        self._records, self._classes = dataset.splits["val"].records, dataset.classes
        self._sizing, self._devices = experiment.sizing, devices
        self._slots = slots_for(self._records)
        self._scalars = devices.repeat(Scalars.of(experiment).model)
        self._step = devices.map(partial(_validation_step, experiment.model))

    def __call__(self, replicated: Variables) -> Validation:
        samples = (load_sample(record, self._sizing) for record in self._records)
        rows = (to_arrays(s, self._sizing.canvas(s.size), self._slots) for s in samples)
        step = partial(self._step, replicated, self._scalars)
        outputs = dict(map_rows(step, rows, len(self._records), self._devices))
        predictions = [
            to_prediction(outputs[index][0], self._sizing.resized(r.size), r.size, self._classes)
            for index, r in enumerate(self._records)
        ]
        terms = jax.tree.map(lambda *each: np.array(each), *(o[1] for o in outputs.values()))
        summed = {n: Term(t.total.sum(), t.normaliser.sum(), t.weight[0]) for n, t in terms.items()}
        scores = score_coco(self._records, self._classes, predictions)
        return Validation(scores, float(Losses(summed, {}).total), predictions)


def _validation_step(
    model: Detector, variables: Variables, scalars: dict[str, Any], images: Images, targets: Targets
) -> tuple[Detections, dict[str, Term]]:
    """Losses are kept image by image, so that those of a last batch's filler can be left out."""
    model = config.replace_at(model, scalars)

    def one_image(*row: Any) -> tuple[Detections, dict[str, Term]]:
        image, own = jax.tree.map(itemgetter(None), row)
        # The compiler runs the network once for both.
        detections = model.apply(variables, image, method="detect")
        losses: Any = model.apply(variables, image, own, False, method="loss")
        return jax.tree.map(itemgetter(0), detections), losses.terms

    return jax.vmap(one_image)(images, targets)
