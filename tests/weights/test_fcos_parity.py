"""Against outputs of torchvision, recorded by scripts/record_torchvision.py."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jaxdet import ops
from jaxdet.matching import CentreSampling, Predictions
from jaxdet.structures import Targets
from jaxdet.weights.fcos import from_torchvision
from tests.helpers import recorded
from tests.reference import FCOS_SIZE, probe, seeded_candidates
from tests.weights.parity import assert_summary, padded_batch, seeded_tensors

EXPECTED = recorded("fcos")
IMAGES, TARGETS = padded_batch([FCOS_SIZE] * 2)


@pytest.fixture(scope="module")
def converted():
    tensors = seeded_tensors(EXPECTED)
    tensors["head.regression_head.bbox_reg.bias"] += 2
    return from_torchvision(tensors)


@pytest.fixture(scope="module")
def case(converted, optimised):
    model, variables = converted

    def loss(params):
        found = model.apply(variables | {"params": params}, IMAGES)
        losses = model.criterion(found, TARGETS, IMAGES.sizes)
        return losses.total, (losses.values, found.layer(0))

    gradients, (values, found) = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
    return SimpleNamespace(gradients=gradients, values=values, found=found)


@pytest.mark.long
def test_outputs(case):
    found = case.found
    points, strides = (
        ops.xyxy_to_cxcywh(found.anchors)[..., :2],
        found.anchors[..., 2:3] - found.anchors[..., :1],
    )
    distances = np.stack(ops.side_distances(points, found.boxes), -1) / strides
    outputs = {
        "cls_logits": found.logits,
        "bbox_regression": distances,
        "bbox_ctrness": found.quality,
    }
    for name, values in outputs.items():
        assert_summary(name, values[:, found.valid[0]], EXPECTED["outputs"][name])


@pytest.mark.long
def test_losses(case):
    names = {"class": "classification", "giou": "bbox_regression", "centerness": "bbox_ctrness"}
    for ours, theirs in names.items():
        assert case.values[f"loss_{ours}"] == pytest.approx(EXPECTED["terms"][theirs], rel=1e-5)


@pytest.mark.long
def test_gradients(case):
    probes = {name: probe(name, shape) for name, shape in EXPECTED["shapes"].items()}
    name_of = {float(values.flat[0]): name for name, values in probes.items()}
    directions, compared = flatten_dict(from_torchvision(probes)[1]["params"], sep="/"), set()
    for path, gradient in flatten_dict(case.gradients, sep="/").items():
        if path == "level_scales":  # torchvision has none
            continue
        for columns in (np.s_[..., :4], np.s_[..., 4:]) if path.startswith("head/box/") else (...,):
            direction = directions[path][columns]
            name = name_of[float(direction.flat[0])]
            assert_summary(name, gradient[columns], EXPECTED["gradients"][name], 2e-3, direction)
            compared.add(name)
    assert compared == EXPECTED["gradients"].keys()


def test_detections(converted):
    model, variables = converted
    found = jax.jit(model.apply, static_argnames="method")(variables, IMAGES, method="detect")
    for index, expected in enumerate(EXPECTED["detections"]):
        assert found.labels[index, :40].tolist() == expected["labels"]
        np.testing.assert_allclose(found.scores[index, :40], expected["scores"], atol=1e-4)
        np.testing.assert_allclose(found.boxes[index, :40], expected["boxes"], atol=0.02)


def test_assignment_on_all_five_levels():
    expected, anchors = EXPECTED["assignment"], []
    for stride in (8, 16, 32, 64, 128):
        y, x = np.mgrid[: expected["side"] : stride, : expected["side"] : stride].reshape(2, -1)
        anchors.append(np.stack([x, y, x, y], -1) + np.array([-1, -1, 1, 1]) * stride / 2)
    anchors, boxes = np.concatenate(anchors), seeded_candidates(150, expected["side"])[0][:30]
    targets = Targets(boxes, np.zeros(30, int), np.ones(30, bool))
    target = CentreSampling()(Predictions(None, None, anchors=anchors), targets)
    positives = np.flatnonzero(target >= 0)
    assert (positives.tolist(), target[positives].tolist()) == (
        expected["locations"],
        expected["targets"],
    )
    assert len(set(anchors[positives, 2] - anchors[positives, 0])) == 5
