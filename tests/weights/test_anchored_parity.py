"""Against outputs of torchvision, recorded by scripts/record_torchvision_anchored.py."""

import jax
import numpy as np
import pytest

from jaxdet import config
from jaxdet.structures import Images, Targets
from jaxdet.weights import rcnn, retinanet, ssd
from tests import reference
from tests.helpers import recorded
from tests.weights.parity import assert_summary

RCNN_TERMS = {
    "loss_classifier": "class",
    "loss_box_reg": "l1",
    "loss_mask": "mask",
    "loss_objectness": "proposal_class",
    "loss_rpn_box_reg": "proposal_l1",
}
TERMS = RCNN_TERMS | {"classification": "class", "bbox_regression": "l1"}
FAMILIES = {"retinanet": retinanet, "ssd": ssd, "faster_rcnn": rcnn, "mask_rcnn": rcnn}
LONG = [pytest.param(name, marks=pytest.mark.long) for name in FAMILIES if name != "mask_rcnn"]


def converted(name, tensors):
    model, variables = FAMILIES[name].from_torchvision(tensors)
    if FAMILIES[name] is rcnn:
        counts = dict.fromkeys(("proposer.candidates", "proposer.count"), reference.PROPOSALS)
        model = config.override(model, counts | {"sampling.count": reference.SAMPLED})
    return model, variables


def batch_for(name):
    """The peer saw no padding. Ours is bright, and must change nothing."""
    size = (300, 300) if name == "ssd" else reference.FCOS_SIZE
    pixels, labels, boxes, grids = reference.seeded_objects(*size, has_masks=name == "mask_rcnn")
    valid = np.arange(6) < np.array([[len(own)] for own in labels])

    def padded(rows, kind):
        values = np.zeros((*valid.shape, *rows[0].shape[1:]), kind)
        values[valid] = np.concatenate(rows)
        return values

    canvas = np.pad(pixels, ((0, 0), (0, 20), (0, 21), (0, 0)), constant_values=255)
    masks = grids and padded(grids, np.uint8)
    targets = Targets(padded(boxes, np.float32), padded(labels, np.int32), valid, masks)
    return Images(canvas, np.array([size] * 2)), targets


@pytest.mark.parametrize("name", ["mask_rcnn", *LONG])
def test_losses_and_detections(name):
    expected, (images, targets) = recorded(name), batch_for(name)
    model, variables = converted(name, reference.seeded_detector(expected["shapes"]))

    @jax.jit
    def run(variables, images, targets):
        losses = model.apply(variables, images, targets, False, method="loss")
        return losses.values, model.apply(variables, images, method="detect")

    values, found = run(variables, images, targets)
    for theirs, value in expected["terms"].items():
        assert values[f"loss_{TERMS[theirs]}"] == pytest.approx(value, rel=1e-4), theirs
    for index, own in enumerate(expected["detections"]):
        best = index, slice(len(own["labels"]))
        assert found.labels[best].tolist() == own["labels"] and len(own["labels"]) == 20
        np.testing.assert_allclose(found.scores[best], own["scores"], atol=1e-4)
        np.testing.assert_allclose(found.boxes[best], own["boxes"], atol=0.02)
        if own["masks"]:
            assert_summary("masks", found.masks[best], own["masks"])


@pytest.mark.long
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("name", FAMILIES)
def test_gradients(name):
    """As the slope of the loss along a random direction, for each part of the network."""
    expected, (images, targets) = recorded(name), batch_for(name)
    model, variables = converted(name, reference.seeded_detector(expected["shapes"]))

    def loss(params, images, targets):
        own = variables | {"params": params}
        return model.apply(own, images, targets, False, method="loss").total

    gradients = jax.jit(jax.grad(loss))(variables["params"], images, targets)
    probes = {key: reference.probe(key, shape) for key, shape in expected["shapes"].items()}
    for group, (slope, scale) in expected["slopes"].items():
        own = {key: x * (reference.group_of(key) == group) for key, x in probes.items()}
        products = jax.tree.map(np.vdot, gradients, converted(name, own)[1]["params"])
        assert sum(jax.tree.leaves(products)) == pytest.approx(slope, abs=5e-3 * scale), group
