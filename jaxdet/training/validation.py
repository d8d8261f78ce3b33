"""Scoring the weights under training on the validation split."""

from collections.abc import Callable
from itertools import takewhile
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int

from jaxdet import config, parallel
from jaxdet.data import Category, Split
from jaxdet.data.batching import slots_for
from jaxdet.data.samples import Samples
from jaxdet.detector import Detector
from jaxdet.evaluation import Prediction, Protocol, Results, Scores
from jaxdet.hosts import Hosts
from jaxdet.inference.batches import map_rows
from jaxdet.inference.views import to_prediction
from jaxdet.structures import Detections, Images, Losses, Targets, Term, Variables

_Outputs = tuple[Detections, dict[str, Term], Int[Array, "*batch slots"] | None]


class Validation(NamedTuple):
    scores: Scores
    loss: float
    predictions: list[Prediction]
    matches: Int[np.ndarray, " objects"] | None


def validate(
    step: Callable[..., Any],
    samples: Samples,
    classes: tuple[Category, ...],
    devices: parallel.Devices,
    hosts: Hosts,
    is_abandoned: Callable[[], bool],
) -> Validation | None:
    """Each image is scored by one process. `step` lacks only its images and targets."""
    records, sizing, slots = samples.records, samples.sizing, slots_for(samples.most_objects)
    own = range(hosts.index, len(records), hosts.count)
    rows = map(samples.row, takewhile(lambda _: not is_abandoned(), own))
    results = [
        [own[place], list(found), {name: list(term) for name, term in terms.items()}, matches]
        for place, (found, terms, matches) in enumerate(map_rows(step, rows, devices))
    ]
    results = sorted((row for share in hosts.gather(results) for row in share), key=itemgetter(0))
    if len(results) < len(records):
        return None
    _, detections, terms, matches = zip(*results, strict=True)
    predictions = [
        to_prediction(Detections(*found), sizing.resized(record.size), record.size, classes)
        for found, record in zip(detections, records, strict=True)
    ]
    stacked = jax.tree.map(lambda *each: np.array(each), *terms)
    summed = {n: Term(t.sum(), count.sum(), weight[0]) for n, (t, count, weight) in stacked.items()}
    counts = np.array([len(record.for_training.boxes) for record in records])
    real = np.arange(slots) < counts[:, None]
    return Validation(
        Protocol().score(Split(records, {}), classes, Results.of(predictions, classes)),
        float(Losses(summed, {}).total),
        predictions,
        None if matches[0] is None else np.array(matches)[real],
    )


def validation_step(
    model: Detector, variables: Variables, scalars: dict[str, Any], images: Images, targets: Targets
) -> _Outputs:
    """Losses are kept image by image, so that those of a last batch's filler can be left out."""
    model = config.replace_at(model, scalars)

    def one_image(*row: Any) -> _Outputs:
        image, own = jax.tree.map(itemgetter(None), row)
        # The compiler runs the network once for both.
        detections = model.apply(variables, image, method="detect")
        losses: Any = model.apply(variables, image, own, False, method="loss")
        detections, matches = jax.tree.map(itemgetter(0), (detections, losses.matches))
        return detections, losses.terms, matches

    return jax.vmap(one_image)(images, targets)
