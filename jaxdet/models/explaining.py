"""Joins what queries predict to where their attention looked."""

import flax.linen as nn

from jaxdet.matching import Predictions
from jaxdet.models.decoding import best_class
from jaxdet.structures import GLANCES, Explanation


def explained(
    model: nn.Module, predictions: Predictions, stack: str, layers: int, attention: str
) -> Explanation:
    """From the last of the first `layers` of a stack that has just run."""
    (glance,) = model.variables[GLANCES][stack][f"layer{layers - 1}"][attention]["glance"]
    return Explanation(best_class(predictions.layer(layers - 1)), glance)
