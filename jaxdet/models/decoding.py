"""From a batch's query predictions to its detections."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxdet.config import part
from jaxdet.matching import Predictions
from jaxdet.structures import Detections

Decoder = Callable[[Predictions], Detections]


@part
def best_class(predictions: Predictions) -> Detections:
    """One detection a query, of its likeliest class."""
    scores = predictions.probabilities
    return Detections(predictions.boxes, scores.max(-1), scores.argmax(-1), scores.max(-1) > 0)


@part
@dataclass(frozen=True)
class TopK:
    """The best `count` of all pairs of a query and a class."""

    count: int = 100

    def __call__(self, predictions: Predictions) -> Detections:
        batch, queries, classes = predictions.logits.shape
        pairs = predictions.probabilities.reshape(batch, -1)
        scores, pair = jax.lax.top_k(pairs, min(self.count, queries * classes))
        boxes = jnp.take_along_axis(predictions.boxes, pair[..., None] // classes, axis=1)
        return Detections(boxes, scores, pair % classes, scores > 0)
