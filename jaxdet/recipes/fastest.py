"""The recipe that gets the most out of a few minutes, and the rules by which it adapts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxdet.config import part
from jaxdet.data.boxes import areas
from jaxdet.data.record import Record
from jaxdet.models import LightDense
from jaxdet.recipes.common import on_light_head
from jaxdet.training import Experiment

# What suits 5 minutes of two CPU cores.
_COMPUTE, _SIDE, _BATCH, _LARGEST_SIDE = 5.0, 320, 4, 416
_SMALL_OBJECT = 22  # pixels
_SIDE_LIMITS, _SIDE_STEP = (256, 1024), 32
_COMPUTE_TO_WIDEN = 30.0
_FEW_IMAGES = 400  # which that compute would see more than 20 times


def fast() -> Experiment:
    """The most AP in the least time on your own data. It adapts to the data and to the budget."""
    experiment = on_light_head(LightDense(), learning_rate=1.5e-2)
    rules = (
        size_for_the_objects,
        batch_for_the_size,
        width_for_the_compute,
        jitter_for_few_images,
        validate_if_affordable,
    )
    return replace(
        experiment,
        epochs=None,
        minutes=_COMPUTE,
        rules=(*rules, *experiment.rules),
    )


@part
def size_for_the_objects(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    """Large enough to show the small objects, as far as the compute and the originals allow."""
    shares = np.concatenate([np.sqrt(areas(r.for_training.boxes)) / max(r.size) for r in records])
    labels = np.concatenate([record.for_training.labels for record in records])
    if not len(shares):
        return {}
    weights = 1 / np.bincount(labels)[labels]  # as in AP, each class counts the same
    small = np.quantile(shares, 0.25, weights=weights, method="inverted_cdf")
    growth = _plenty(experiment) ** 0.25
    original = np.median([max(record.size) for record in records])
    side = min(growth * min(_SMALL_OBJECT / small, _LARGEST_SIDE), original)
    return {"image_size": _SIDE_STEP * round(float(np.clip(side, *_SIDE_LIMITS)) / _SIDE_STEP)}


@part
def batch_for_the_size(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    """A power of two. Its pixels grow as the root of the compute, as do the steps."""
    images = _BATCH * (_SIDE / experiment.image_size) ** 2 * _plenty(experiment) ** 0.5
    return {"batch_size": 2 ** int(np.clip(round(np.log2(images)), 1, 4))}


@part
def width_for_the_compute(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    return {"model.width": 128} if (experiment.compute or 0) >= _COMPUTE_TO_WIDEN else {}


@part
def jitter_for_few_images(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    is_few = len(records) < _FEW_IMAGES * _plenty(experiment)
    return (
        {"augment.scale_jitter.smallest": 0.7, "augment.scale_jitter.largest": 1.3}
        if is_few
        else {}
    )


@part
def validate_if_affordable(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    return {} if experiment.patience or _plenty(experiment) > 2 else {"evaluations": 2}


def _plenty(experiment: Experiment) -> float:
    return (experiment.compute or _COMPUTE) / _COMPUTE
