import jax
import numpy as np
import pytest

from jaxdet.errors import UserError
from jaxdet.matching import Predictions
from jaxdet.models import GaussianSoftNms, LinearSoftNms, Nms, TopK, VotingNms, best_class

# The first two boxes have an IoU of 0.8.
BOXES = np.array([[[0, 0, 10, 10], [0, 0, 10, 8], [20, 20, 30, 30]]], np.float32)
PROBABILITIES = np.array([[[0.9, 0.1], [0.8, 0.7], [0.6, 0.05]]], np.float32)
PREDICTIONS = Predictions(BOXES, np.log(PROBABILITIES / (1 - PROBABILITIES)))


def test_top_k_ranks_pairs_and_is_clamped():
    logits = np.array([[[0.0, 3], [2, 1], [9, 9]]], np.float32)
    boxes = np.arange(12, dtype=np.float32).reshape(1, 3, 4)
    found = TopK(100)(Predictions(boxes, logits, valid=np.array([[True, True, False]])))
    assert found.labels[found.valid].tolist() == [1, 0, 1, 0]
    assert found.boxes[found.valid][:, 0].tolist() == [0, 4, 4, 0]


@pytest.mark.parametrize(
    ("decode", "scores", "labels"),
    [
        (Nms(), [0.9, 0.7, 0.6, 0.05], [0, 1, 0, 1]),
        (Nms(0.9, count=3), [0.9, 0.8, 0.7], [0, 0, 1]),
        (Nms(candidates=best_class), [0.9, 0.6], [0, 0]),
        (LinearSoftNms(candidates=TopK(4)), [0.9, 0.7, 0.6, 0.8 * 0.2], [0, 1, 0, 0]),
        (GaussianSoftNms(0.64, candidates=best_class), [0.9, 0.6, 0.8 / np.e], [0, 0, 0]),
    ],
)
def test_suppression_wraps_any_decoder(decode, scores, labels):
    found = decode(PREDICTIONS)
    assert found.scores[found.valid].tolist() == pytest.approx(scores, abs=1e-6)
    assert found.labels[found.valid].tolist() == labels
    assert found.boxes[0, 0].tolist() == [0, 0, 10, 10]


def test_quality_joins_the_class_in_a_geometric_mean():
    found = best_class(PREDICTIONS._replace(quality=np.zeros((1, 3, 1), np.float32)))
    assert found.scores[0].tolist() == pytest.approx(np.sqrt([0.45, 0.4, 0.3]))


@pytest.mark.parametrize("build", [lambda: Nms(50), lambda: GaussianSoftNms(0), lambda: TopK(0)])
def test_senseless_settings_are_refused(build):
    with pytest.raises(UserError):
        build()


def test_suppressed_boxes_of_the_same_class_vote():
    found = jax.jit(VotingNms(count=2))(PREDICTIONS)
    bottoms = (0.81 * 10 + 0.64 * 8) / (0.81 + 0.64), (0.49 * 8 + 0.01 * 10) / (0.49 + 0.01)
    np.testing.assert_allclose(found.boxes[0], [[0, 0, 10, y] for y in bottoms], rtol=1e-5)
    assert found.scores[0].tolist() == pytest.approx([0.9, 0.7])
