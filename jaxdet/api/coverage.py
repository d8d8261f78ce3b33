"""Which of a dataset's objects a model would never be taught."""

import time
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import jax
import numpy as np

from jaxdet import parallel, runtime
from jaxdet.config import require
from jaxdet.data import Category, Split
from jaxdet.data.samples import Samples
from jaxdet.data.statistics import SIZE_NAMES, size_classes
from jaxdet.detector import Detector
from jaxdet.inference.batches import map_rows
from jaxdet.structures import Images, Targets
from jaxdet.training import Experiment

_MOST_IMAGES, _SECONDS = 500, 60


def coverage(
    experiment: Experiment, split: Split, classes: tuple[Category, ...]
) -> dict[str, Any] | None:
    """Counts the objects that get no positive query, in a spread of images without augmentation.

    An assigner that reads predictions gets those of random weights. None, if a model does not say.
    """
    runtime.configure()
    sized = replace(split, records=[record for record in split.records if all(record.size)])
    require(bool(sized.records), "The split has no images. Choose another with --split.")
    plan, records = experiment.adapted(sized.records), sized.spread(_MOST_IMAGES).records
    model, devices = plan.model.clone(num_classes=len(classes)), parallel.Devices.all()
    samples, deadline = Samples(records, plan.sizing, 0, model.needs), time.monotonic() + _SECONDS
    in_time = takewhile(lambda index: not index or time.monotonic() < deadline, range(len(records)))
    rows = (samples.row(index, is_blank=True) for index in in_time)
    found = list(map_rows(devices.map(partial(_taught, model)), rows, devices))
    if found[0] is None:
        return None
    seen = replace(split, records=records[: len(found)])
    _, boxes, labels, kept, _ = seen.columns
    counts = (len(record.for_training.labels) for record in seen.records)
    left = ~np.concatenate([own[:count] for own, count in zip(found, counts, strict=True)])
    by_size = np.bincount(size_classes(boxes[kept][left]), minlength=len(SIZE_NAMES))
    by_class = np.bincount(labels[kept][left], minlength=len(classes))
    return {
        "images": len(found),
        "objects": len(left),
        "without_positive": int(left.sum()),
        "box_sizes": dict(zip(SIZE_NAMES, by_size.tolist(), strict=True)),
        "per_class": {c.name: count for c, count in zip(classes, by_class.tolist(), strict=True)},
    }


def _taught(model: Detector, images: Images, targets: Targets) -> Any:
    """Where anchors alone decide, the compiler drops the network and its weights."""
    variables = model.init(jax.random.key(0), images, method="detect")
    losses: Any = model.apply(variables, images, targets, False, method="loss")
    return losses.taught
