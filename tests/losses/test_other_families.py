"""Losses and decoding that no peer at hand has, against plain loops from the papers' formulas."""

import math
from itertools import product

import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxdet import losses, ops
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.pooling import running_max
from jaxdet.layers.skipping import where_needed
from jaxdet.losses.keypoints import Keypoints
from jaxdet.matching import Predictions, TaskAligned
from jaxdet.models.keypoints import Peaks
from jaxdet.structures import Targets

RNG = np.random.default_rng(0)
SIZES = np.array([[10, 14]])
BOXES = np.array([[[2, 3, 41, 37], [25, 9, 54, 26], [0, 0, 9, 9]]], np.float32)
TARGETS = Targets(BOXES, np.array([[1, 1, 0]]), np.array([[True, True, False]]))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def random_maps(features):
    heat, offsets, rest = (RNG.normal(size=(1, 12, 16, n)).astype("f") for n in (2, 2, features))
    return Keypoints(FeatureMap(heat, SIZES, 4), offsets, rest / 3)


def published_radius(width, height, m):
    cases = [
        (1, width + height, width * height * (1 - m) / (1 + m)),
        (4, 2 * (width + height), (1 - m) * width * height),
        (4 * m, -2 * m * (width + height), (m - 1) * width * height),
    ]
    return int(min((b + math.sqrt(b * b - 4 * a * c)) / 2 for a, b, c in cases))


def read_plainly(maps, points, overlap):
    """The heatmap's loss, and each point's offset errors and features."""
    heat, cells = np.zeros((10, 14, 2)), (points // 4).astype(int)
    for (x, y), box in zip(cells, BOXES[0], strict=False):
        radius = published_radius(*np.ceil((box[2:] - box[:2]) / 4), overlap)
        for row, column in product(range(10), range(14)):
            if max(abs(row - y), abs(column - x)) <= radius:
                bump = math.exp(-((row - y) ** 2 + (column - x) ** 2) * 18 / (2 * radius + 1) ** 2)
                heat[row, column, 1] = max(heat[row, column, 1], bump)
    p = sigmoid(maps.heat.values[0, :10, :14])
    focal = np.where(heat == 1, (1 - p) ** 2 * np.log(p), (1 - heat) ** 4 * p**2 * np.log(1 - p))
    at = 0, cells[:, 1], cells[:, 0]
    return -focal.sum(), maps.offsets[at] - (points / 4 - cells), maps.features[at]


def values_of(criterion, *inputs):
    return {k: float(v) for k, v in jax.jit(lambda: criterion(*inputs).values)().items()}


def test_centernets_loss():
    maps, boxes = random_maps(2), BOXES[0, :2]
    focal, errors, sizes = read_plainly(maps, (boxes[:, :2] + boxes[:, 2:]) / 2, 0.7)
    size = 0.1 * abs(sizes - (boxes[:, 2:] - boxes[:, :2]) / 4).sum() / 4
    terms = {"loss_class": focal / 2, "loss_size": size, "loss_offset": abs(errors).sum() / 4}
    wanted = terms | {"loss": sum(terms.values())}
    assert values_of(losses.CentreLoss(), maps, TARGETS) == pytest.approx(wanted, rel=1e-5)


def test_cornernets_loss():
    maps = random_maps(1), random_maps(1)
    first, second = (
        read_plainly(m, BOXES[0, :2, i : i + 2], 0.3) for m, i in zip(maps, (0, 2), strict=True)
    )
    errors, tags = abs(np.vstack([first[1], second[1]])), (first[2] + second[2]) / 2
    terms = {
        "loss_class": (first[0] + second[0]) / 2,
        "loss_offset": np.where(errors < 1, errors**2 / 2, errors - 0.5).sum() / 2,
        "loss_pull": 0.1 * ((first[2] - tags) ** 2 + (second[2] - tags) ** 2).sum() / 2,
        "loss_push": 0.1 * (1 - abs(tags[0] - tags[1]).item()),
    }
    wanted = terms | {"loss": sum(terms.values())}
    assert values_of(losses.CornerLoss(), *maps, TARGETS) == pytest.approx(wanted, rel=1e-5)


def test_peaks_and_corner_pooling():
    maps = random_maps(1)
    heat, wanted = maps.heat.values[0, :10, :14], []
    for y, x, label in np.ndindex(heat.shape):
        if heat[y, x, label] == heat[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2, label].max():
            wanted.append(
                (sigmoid(heat[y, x, label]), label, *4 * (maps.offsets[0, y, x] + (x, y)))
            )
    found = jax.jit(lambda: Peaks.of(maps, 60))()
    rows = np.column_stack([found.scores[0], found.labels[0], found.points[0]])
    np.testing.assert_allclose(rows[rows[:, 0] > 0], sorted(wanted, reverse=True), atol=1e-5)

    leftwards = jax.jit(lambda: running_max(maps.heat.map(abs), 2, reverse=True).values)()
    wanted = np.maximum.accumulate(abs(heat)[:, ::-1], axis=1)[:, ::-1]
    np.testing.assert_array_equal(leftwards[0, :10, :14], wanted)


def test_both_heads_of_the_dual_loss_rank_by_one_merit():
    points = np.mgrid[4:56:8, 4:40:8].reshape(2, -1).T.astype("f")
    corners, outwards, box = np.tile(points, 2), np.array([-8, -8, 8, 8]), BOXES[0, 0]
    boxes = corners + outwards * RNG.uniform(1.5, 3, corners.shape)
    logits, sides = RNG.normal(size=(len(points), 2)), RNG.normal(size=(len(points), 4, 4))
    one = Predictions(
        boxes, logits, anchors=corners + outwards / 2, strides=8 + 0 * points[:, :1], sides=sides
    )
    layers = jax.tree.map(lambda x: np.float32([[x], [x]]), one)
    criterion = losses.DualLoss(TaskAligned(3, 0.5, 6, 0, 0), 1, 1, 1, ops.iou)
    found = values_of(criterion, layers, jax.tree.map(lambda x: x[:, :1], TARGETS), SIZES)

    iou, distances = np.asarray(jax.jit(ops.iou)(boxes, box)), (box - corners) / outwards
    merit = sigmoid(logits[:, 1]) ** 0.5 * (iou + 1e-3) ** 6 * (distances > 0).all(1)
    for prefix, count in (("loss_", 3), ("loss_single_", 1)):
        chosen, wanted, spread = np.argsort(-merit)[:count], np.zeros(logits.shape), 0
        weights = wanted[chosen, 1] = merit[chosen] / merit.max() * iou[chosen].max()
        for (query, weight), side in product(zip(chosen, weights, strict=True), range(4)):
            logs = sides[query, side] - np.log(np.exp(sides[query, side]).sum())
            spread -= weight * np.interp(distances[query, side], range(4), logs) / 4
        entropy = -(wanted * np.log(sigmoid(logits)) + (1 - wanted) * np.log(sigmoid(-logits)))
        sums = {"class": entropy.sum(), "iou": weights @ (1 - iou[chosen]), "distribution": spread}
        for name, total in sums.items():
            assert found[prefix + name] == pytest.approx(total / max(weights.sum(), 1), rel=1e-4)


def test_the_early_yolos_terms():
    """The first of two boxes has the object, at an IoU of a quarter."""
    logits = np.log([[3.0, 1 / 3]] * 2)  # probabilities of 0.75 and 0.25
    boxes, truth = np.array([[0.0, 0, 16, 16]] * 2), np.array([[0.0, 0, 64, 16]] * 2)
    found = Predictions(boxes, logits, quality=logits[:, :1], strides=np.full((2, 1), 16.0))
    assigned = Targets(truth, np.zeros(2, int), np.array([True, False]))
    wanted = {
        losses.SquaredConfidenceLoss: 0.5**2 + 0.5 * 0.75**2,
        losses.SquaredClassLoss: 2 * 0.25**2,
        losses.RootSizeLoss: 1.5**2 + 1 / 7,
        losses.ObjectnessLoss: -math.log(0.75 * 0.25),
        losses.BinaryClassLoss: -2 * math.log(0.75),
        losses.LogSizeLoss: 1.5**2 + math.log(4) ** 2,
    }
    sums = jax.jit(lambda: [term()(found, assigned) for term in wanted])()
    np.testing.assert_allclose(sums, [(total, 1) for total in wanted.values()], rtol=1e-5)


def test_hard_negatives_are_the_worst_three_for_each_positive():
    logits = np.arange(10.0)[:, None]
    found = Predictions(None, logits, 0 * logits, valid=np.arange(10) < 9)
    for positives, hard in ((1, [6, 7, 8]), (0, [6, 7, 8]), (2, [3, 4, 5, 6, 7, 8])):
        assigned = Targets(None, np.zeros(10, int), np.arange(10) < positives)
        wanted = np.logaddexp(0, [*hard, *-np.arange(positives)]).sum(), positives
        assert HARD_NEGATIVES(found, assigned) == pytest.approx(wanted)


HARD_NEGATIVES = jax.jit(losses.HardNegativeLoss())


def test_skipping_changes_no_needed_row():
    class Skipping(nn.Module):
        @nn.compact
        def __call__(self, needed, x):
            return where_needed(nn.Dense(2, name="layer"), needed, x)

    x, needed = RNG.normal(size=(19, 3)).astype("f"), np.isin(np.arange(19), (2, 18))
    params = {"params": {"layer": {"kernel": np.ones((3, 2), "f"), "bias": np.ones(2, "f")}}}
    found = jax.jit(Skipping().apply)(params, needed, x)
    np.testing.assert_allclose(found[:, 0], (x.sum(1) + 1) * (np.arange(19) // 8 != 1), atol=1e-6)
