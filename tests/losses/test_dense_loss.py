import jax
import numpy as np
import pytest

from jaxdet import ops
from jaxdet.losses import CentredOverlapLoss, DenseLoss
from jaxdet.matching import CentreSampling, Predictions, TaskAligned
from jaxdet.structures import Targets
from tests.helpers import random_boxes

pytestmark = pytest.mark.usefixtures("optimised")

# One row of locations at y = 4, with x = 4, 12, ..., 60.
ANCHORS = np.array([[x, 0, x + 8, 8] for x in range(0, 64, 8)], np.float32)
PREDICTIONS = Predictions(
    ANCHORS, np.zeros((8, 2), np.float32), anchors=ANCHORS, quality=np.ones((8, 1), np.float32)
)


def targets_of(*boxes, valid=True):
    return Targets(
        np.array(boxes, np.float32), np.zeros(len(boxes), int), np.full(len(boxes), valid)
    )


def losses_of(criterion, predictions, targets):
    layers, batch = (
        jax.tree.map(lambda x: x[None, None], predictions),
        jax.tree.map(lambda x: x[None], targets),
    )
    return criterion(layers, batch, np.array([[8, 64]])).values


@pytest.mark.parametrize(
    ("assigner", "targets", "expected"),
    [
        (CentreSampling(), targets_of((0, 0, 64, 8)), [-1, -1, -1, 0, 0, -1, -1, -1]),
        (
            CentreSampling(radius=None),
            targets_of((0, 0, 60, 8), (16, 0, 32, 8)),
            [0, 0, 1, 1, 0, 0, 0, -1],
        ),
        (CentreSampling(), targets_of((0, 0, 64, 8), valid=False), [-1] * 8),
    ],
)
def test_a_location_takes_the_smallest_box_whose_centre_is_near(assigner, targets, expected):
    assert assigner(PREDICTIONS, targets).tolist() == expected


def test_a_box_on_the_border_between_two_ranges_goes_to_exactly_one_level():
    anchors = np.array([[-4, -4, 4, 4], [-8, -8, 8, 8], [-16, -16, 16, 16]], np.float32)
    for reach, level in {3: 0, 64: 0, 65: 1, 128: 1, 129: 2, 5000: 2}.items():
        target = CentreSampling()(
            Predictions(None, None, anchors=anchors), targets_of((-reach, -2, reach, 2))
        )
        assert np.flatnonzero(target == 0).tolist() == [level]


def test_the_papers_loss_by_hand():
    """The locations at x = 4, 12 and 20 lie in the box, and each predicts its own cell."""
    values = losses_of(DenseLoss(), PREDICTIONS, targets_of((2, 0, 22, 8)))
    centerness, giou = np.array([1 / 3, 1, 1 / 3]), np.array([6 / 22, 8 / 20, 6 / 22])
    expected = {
        "loss_class": (3 * 0.25 + 13 * 0.75) * 0.25 * np.log(2) / 3,
        "loss_giou": (centerness * (1 - giou)).sum() / centerness.sum(),
        "loss_centerness": np.mean(np.log(1 + np.e) - centerness),
        "matched_iou": giou.mean(),
    }
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_the_first_papers_log_iou_and_locations_on_the_padding():
    criterion = DenseLoss(losses=(CentredOverlapLoss(measure=ops.log_iou),))
    values = losses_of(
        criterion, PREDICTIONS._replace(valid=np.arange(8) == 1), targets_of((2, 0, 22, 8))
    )
    assert values["loss_log_iou"] == pytest.approx(-np.log(8 / 20), rel=1e-4)


def aligned_by_hand(predictions, targets, count):
    """One pair at a time, with products in place of logarithms."""
    best = {}
    for index in np.flatnonzero(targets.valid):
        box, merits = targets.boxes[index], {}
        reach = np.maximum((box[2:] - box[:2]) / 2, 8)
        for place in np.flatnonzero(predictions.valid):
            anchor, found = predictions.anchors[place], predictions.boxes[place]
            offset = (anchor[:2] + anchor[2:] - box[:2] - box[2:]) / 2 / reach
            shared = (np.minimum(box, found)[2:] - np.maximum(box, found)[:2]).clip(0).prod()
            iou = shared / (sum((b[2:] - b[:2]).prod() for b in (box, found)) - shared)
            score = 1 / (1 + np.exp(-predictions.logits[place, targets.labels[index]]))
            octaves = np.log2(2 * reach.prod() ** 0.5 / 3.4 / (anchor[2] - anchor[0]))
            prior = np.exp(-2 * (offset**2).sum() - octaves**2)
            if abs(offset).max() < 1:
                merits[place] = score**0.5 * (iou + 1e-3) ** 2 * prior, iou
        for place in sorted(merits, key=merits.get)[-count:]:
            best[place] = max(best.get(place, (-1, 0)), (merits[place][1], -index))
    return [-best.get(place, (0, 1))[1] for place in range(len(predictions.boxes))]


def test_task_aligned_assignment_by_hand_with_an_object_smaller_than_a_cell():
    corners = [(np.array(at) * s, s) for s in (8, 16) for at in np.ndindex(64 // s, 64 // s)]
    anchors = np.array([[*at, *(at + side)] for at, side in corners], np.float32)
    assign, rng = jax.jit(TaskAligned(count=4)), np.random.default_rng(0)
    for _ in range(5):
        boxes = anchors + rng.uniform(0, 12, anchors.shape).astype("f") * np.sign([-1, -1, 1, 1])
        logits = rng.normal(size=(len(boxes), 3)).astype("f")
        predictions = Predictions(boxes, logits, valid=anchors[:, 2] < 60, anchors=anchors)
        objects = np.vstack([[[7, 55, 9, 57]], random_boxes(rng, (5,), 56)]).astype("f")
        targets = Targets(objects, rng.integers(3, size=6), np.arange(6) != 3)
        found = assign(predictions, targets).tolist()
        assert found == aligned_by_hand(predictions, targets, 4) and 0 in found and 3 not in found
