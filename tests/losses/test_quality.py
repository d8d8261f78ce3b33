"""Each loss against its paper's formula, written out for one entry at a time."""

import math

import jax
import numpy as np
import pytest

from jaxdet import losses
from jaxdet.matching import Predictions
from jaxdet.structures import Targets

BOXES = np.array([[0, 0, 1, 0.8], [0, 0, 0.4, 1], [0, 0, 1, 1], [0, 0, 1, 1]], np.float32)
IOUS = [0.8, 0.4]
ASSIGNED = Targets(BOXES[[2] * 4], np.array([1, 0, 0, 0]), np.arange(4) < 2)
LOGITS = np.array([[-1, 2], [0.5, -3], [1, -0.5], [4, 4]], np.float32)
# From a score and an IoU to the target and the weight; then the weight where there is no object.
FORMULAS = {
    losses.VarifocalLoss: (lambda p, q: (q, q), lambda p: 0.75 * p**2),
    losses.QualityFocalLoss: (lambda p, q: (q, (q - p) ** 2), lambda p: p**2),
    losses.MatchabilityLoss: (lambda p, q: (q**1.5, 1), lambda p: p**1.5),
    losses.AlignedLoss: (lambda p, q: (p**0.25 * q**0.75, 1), lambda p: p**2),
    losses.PositionSupervisedLoss: (
        lambda p, q: (q**2 / 0.64, 0.25 * (q**2 / 0.64 - p) ** 2),
        lambda p: 0.75 * p**2,
    ),
}


@pytest.mark.parametrize("kind", FORMULAS)
def test_values_and_gradients(kind):
    positive, negative = FORMULAS[kind]
    total, slopes = 0, np.zeros_like(LOGITS)
    for query, label in np.ndindex(3, 2):  # the last query is on the padding
        p = 1 / (1 + math.exp(-LOGITS[query, label]))
        is_own = query < 2 and label == ASSIGNED.labels[query]
        target, weight = positive(p, IOUS[query]) if is_own else (0, negative(p))
        total -= weight * (target * math.log(p) + (1 - target) * math.log(1 - p))
        slopes[query, label] = weight * (p - target)

    def loss(boxes, logits):
        return kind()(Predictions(boxes, logits, valid=np.arange(4) < 3), ASSIGNED)

    (found, count), by = jax.jit(jax.value_and_grad(loss, (0, 1), has_aux=True))(BOXES, LOGITS)
    assert (found, count) == (pytest.approx(total, rel=1e-5), 2) and not by[0].any()
    np.testing.assert_allclose(by[1], slopes, atol=1e-6)
