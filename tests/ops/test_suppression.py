from functools import partial

import jax
import numpy as np
import pytest

from jaxdet import ops
from tests.helpers import recorded
from tests.reference import seeded_candidates

pytestmark = pytest.mark.usefixtures("optimised")

BOXES = np.array(
    [(10, 10, 60, 110), (14, 12, 62, 112), (8, 6, 58, 104), (40, 15, 90, 115), (43, 18, 92, 118)]
)
SCORES = np.array([0.95, 0.90, 0.80, 0.85, 0.70])


def kept(result):
    return [index for index in result.indices.tolist() if index >= 0]


def test_the_worked_examples(platform_path):
    hard = ops.nms(BOXES, SCORES, count=3)
    assert hard.indices.tolist() == [0, 3, -1]
    assert hard.scores.tolist() == pytest.approx([0.95, 0.85, 0])
    soft = ops.gaussian_soft_nms(BOXES, SCORES, sigma=0.5, count=5)
    assert kept(soft) == [0, 3, 2, 4, 1]
    assert soft.scores.tolist() == pytest.approx([0.95, 0.761, 0.183, 0.145, 0.058], abs=1e-3)


def test_against_torchvision(platform_path):
    boxes, scores, labels = seeded_candidates(300)
    for threshold, expected in recorded("nms").items():
        nms = partial(ops.nms, boxes, threshold=float(threshold), count=300)
        assert kept(nms(scores)) == expected["one_class"]
        assert kept(nms(scores, labels)) == kept(nms(scores - 5, labels)) == expected["by_class"]
        assert kept(nms(scores, labels, count=20)) == expected["by_class"][:20]


@pytest.mark.parametrize(
    ("suppress", "decay"),
    [
        (ops.linear_soft_nms, lambda iou: 1 - iou if iou > 0.3 else 1),
        (ops.gaussian_soft_nms, lambda iou: np.exp(-(iou**2) / 0.5)),
    ],
)
def test_soft_nms_against_the_papers_algorithm(suppress, decay):
    boxes, scores, labels = seeded_candidates(100)
    overlap, waiting, done = (
        np.array(ops.pairwise(ops.iou, boxes, boxes)),
        dict(enumerate(scores)),
        {},
    )
    while waiting:
        best = max(waiting, key=waiting.get)
        done[best] = waiting.pop(best)
        for other in waiting:
            waiting[other] *= decay(overlap[best, other]) if labels[other] == labels[best] else 1
    found = suppress(boxes, scores, labels)
    assert kept(found) == list(done)
    np.testing.assert_allclose(found.scores, list(done.values()), rtol=1e-4)


def test_invalid_and_non_finite_candidates_suppress_nothing():
    boxes, scores = BOXES.astype(float), SCORES.copy()
    scores[1], boxes[3, 0] = np.nan, np.nan
    assert kept(ops.nms(boxes, scores, valid=np.arange(5) > 0)) == [2, 4]
    assert (
        kept(ops.nms(BOXES[:0], SCORES[:0])) == kept(ops.nms(BOXES, SCORES, valid=SCORES > 1)) == []
    )


def test_ties_keep_the_first_and_empty_boxes_end(platform_path):
    assert kept(ops.nms(BOXES, np.ones(5))) == [0, 3]
    assert kept(ops.nms(np.zeros((3, 4)), np.ones(3))) == [0, 1, 2]


def test_batches_and_vmap_equal_single_images():
    arrays = [x.reshape(2, 3, 50, *x.shape[1:]) for x in seeded_candidates(300, side=100)]
    expected = [[ops.nms(*(x[i, j] for x in arrays)).indices for j in range(3)] for i in range(2)]
    traced_setting = jax.jit(jax.vmap(lambda *x: ops.nms(*x, threshold=0.5)))
    for suppress in (ops.nms, traced_setting, jax.vmap(jax.vmap(ops.nms))):
        np.testing.assert_array_equal(suppress(*arrays).indices, expected)


def test_memory_grows_with_the_candidates_and_not_their_square():
    program = ops.nms.lower(*seeded_candidates(50_000)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 100 * 50_000


def test_shapes_that_disagree_are_refused():
    with pytest.raises(ValueError, match=r"not \(5, 4\), \(4,\)"):
        ops.nms(BOXES, SCORES[:4])
