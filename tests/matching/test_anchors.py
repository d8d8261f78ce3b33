import jax
import numpy as np
import pytest

from jaxdet import matching
from jaxdet.errors import UserError
from jaxdet.layers.features import FeatureMap
from jaxdet.matching import IGNORED, BalancedSampling, IouThresholds, Predictions, PyramidAnchors
from jaxdet.matching.anchors import shape_iou
from jaxdet.models.priors import Priors
from jaxdet.structures import Targets
from tests.helpers import recorded
from tests.reference import seeded_candidates
from tests.weights.parity import assert_summary

TORCHVISION = recorded("anchors")
LAYOUTS = {
    "retinanet": (PyramidAnchors(4, 3, rounded=True, within_cell=0), 256, (8, 16, 32, 64, 128)),
    "rpn": (PyramidAnchors(8, rounded=True, within_cell=0), 256, (4, 8, 16, 32, 64)),
    "ssd": (matching.DefaultBoxes(), 300, (8, 16, 32, 64, 100, 300)),
}


def laid(anchors, side, strides):
    cells = [-(-side // stride) for stride in strides]
    levels = [
        FeatureMap(np.zeros((1, n, n, 1)), np.array([[n, n]]), stride)
        for n, stride in zip(cells, strides, strict=True)
    ]
    boxes, strides = jax.jit(lambda: Priors.of(levels, anchors)[:2])()
    return Predictions(boxes[0], None, anchors=boxes[0], strides=strides[0])


def objects(boxes):
    """With an empty slot in front, which holds a box that must not count."""
    boxes = np.vstack([(0, 0, 64, 64), boxes]).astype(np.float32)
    return Targets(boxes, np.zeros(len(boxes), int), np.arange(len(boxes)) > 0)


@pytest.mark.parametrize("name", LAYOUTS)
def test_anchors_match_torchvision(name):
    assert_summary(name, laid(*LAYOUTS[name]).anchors, TORCHVISION["anchors"][name], 1e-5)


@pytest.mark.parametrize(("forced", "negative"), [("ties", 0.4), ("none", 0.4), ("first", 0.5)])
def test_assignment_matches_torchvision(forced, negative):
    targets = objects(seeded_candidates(60, 256)[0][:20])
    found = jax.jit(IouThresholds(0.5, negative, forced))(laid(*LAYOUTS["retinanet"]), targets)
    found = np.asarray(found)
    assert_summary(forced, found + (found < 0), TORCHVISION["assignments"][forced], 1e-5)


def test_the_early_yolos_choose_within_the_cell_of_the_centre():
    anchors = matching.ListedAnchors(((8, 8), (8, 24), (40, 20), (40, 40)))
    found, targets = laid(anchors, 32, (8, 16)), objects([(9, 4, 19, 30), (0, 0, 32, 20)])
    by_shape = np.asarray(jax.jit(matching.BestShapeInCell())(found, targets))
    tall, wide = 2 * (4 * 2 + 1) + 1, 32 + 2 * 1
    assert {i: by_shape[i] for i in np.flatnonzero(by_shape >= 0)} == {tall: 1, wide: 2}
    shifted = found._replace(boxes=np.tile(targets.boxes[2], (40, 1)))
    assert (jax.jit(matching.BestShapeInCell())(shifted, targets) == IGNORED).sum() == 38
    by_box = np.asarray(jax.jit(matching.BestInCell())(found, targets))
    assert by_box[tall] == 1 and (by_box >= 0).sum() == 2


@pytest.mark.parametrize(("positives", "negatives"), [(0, 0), (2, 3), (30, 3), (1, 50), (7, 61)])
def test_sampling_fills_its_slots_and_gives_all_the_same_chance(positives, negatives):
    kinds = [5] * positives + [-1] * negatives + [IGNORED] * (70 - positives - negatives)
    assignment, turns = np.random.default_rng(0).permutation(kinds), 1000
    starts = np.tile((np.arange(turns)[:, None] + 0.5) / turns, 2)
    drawn = SAMPLE(assignment, starts)
    taken = min(positives, 4)
    wanted = [5] * taken + [-1] * min(negatives, 16 - taken)
    chosen = np.asarray(drawn.indices)[:, : len(wanted)]
    assert (np.asarray(drawn.valid) == (np.arange(16) < len(wanted))).all()
    assert (assignment[chosen] == wanted).all() and (np.diff(np.sort(chosen)) > 0).all()
    counts = np.bincount(chosen.ravel(), minlength=70)
    for kind in set(wanted):
        assert np.ptp(counts[assignment == kind]) <= 0.02 * turns


SAMPLE = jax.jit(jax.vmap(BalancedSampling(16, 0.25), (None, 0)))


def test_fitted_anchors_find_clusters_of_any_scale():
    rng, centres = np.random.default_rng(0), np.array([(6, 12), (14, 7), (60, 60), (300, 120)])
    sizes = centres.repeat(200, axis=0) * rng.uniform(0.9, 1.1, (800, 2))
    fitted = np.array(matching.fit_anchors(sizes, 4).sizes)
    assert (np.diag(shape_iou(fitted, centres)) > 0.95).all()
    assert len(matching.fit_anchors(sizes[:1], 3).sizes) == 3
    with pytest.raises(UserError, match="takes a box"):
        matching.fit_anchors(np.zeros((0, 2)))
