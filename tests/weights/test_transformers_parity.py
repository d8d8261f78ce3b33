"""Against outputs of transformers, recorded by scripts/record_transformers.py."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxdet import ops, weights
from jaxdet.losses import SetLoss
from tests.helpers import recorded
from tests.weights.parity import (
    assert_gradients,
    assert_summary,
    checkpoint,
    padded_batch,
    seeded_tensors,
)

pytestmark = pytest.mark.usefixtures("optimised")


@pytest.fixture(
    scope="module",
    # Deformable DETR's parity covers the basic block too.
    params=[
        "bottleneck",
        *(pytest.param(n, marks=pytest.mark.long) for n in ("basic", "resnet50")),
    ],
)
def case(request, tmp_path_factory):
    expected = recorded(f"detr_{request.param}")
    if "shapes" in expected:
        tensors = seeded_tensors(expected)
        files = checkpoint(tmp_path_factory.mktemp("detr"), expected["config"], tensors)
    else:
        files = weights.download("facebook/detr-resnet-50")
    pretrained = weights.convert(files)
    images, targets = padded_batch([expected["size"]] * 2)
    return SimpleNamespace(
        expected=expected,
        files=files,
        model=pretrained.model,
        variables=unflatten_dict(pretrained.variables, sep="/"),
        images=images,
        targets=targets,
    )


def test_every_backbone_stage(case):
    stages = jax.jit(lambda v: case.model.apply(v, method=lambda m: m.backbone(case.images)))(
        case.variables
    )
    for stage, expected in zip(stages, case.expected["stages"], strict=True):
        height, width = stage.sizes[0]
        values = stage.values[:, :height, :width]
        assert_summary("stage", values, expected)


def test_logits_boxes_and_matches(case):
    layers = jax.jit(case.model.apply)(case.variables, case.images)
    logits = layers.logits_and_background
    boxes = ops.xyxy_to_cxcywh(layers.boxes[-1] / ops.extent(case.images.sizes))
    np.testing.assert_allclose(logits[-1, :, :20, -4:], case.expected["logits"], atol=2e-4)
    np.testing.assert_allclose(boxes[:, :20], case.expected["boxes"], atol=2e-5)
    assert_summary("logits", logits, case.expected["all_logits"])
    query = jax.jit(case.model.criterion.match)(layers, case.targets, case.images.sizes).query
    matches = [[[q for q in own if q >= 0] for own in layer] for layer in query.tolist()]
    assert matches == case.expected["matches"]
    last_only = jax.jit(SetLoss(auxiliary=False))(layers, case.targets, case.images.sizes)
    assert last_only.total == pytest.approx(case.expected["last_layer_loss"], rel=1e-5)


def test_losses_and_gradients(case, tmp_path):
    def loss(params):
        variables = case.variables | {"params": params}
        losses = case.model.apply(variables, case.images, case.targets, False, method="loss")
        return losses.total, losses.values

    gradients, values = jax.jit(jax.grad(loss, has_aux=True))(case.variables["params"])
    terms = case.expected["terms"]
    assert values["loss"] == pytest.approx(case.expected["loss"], rel=1e-5)
    assert values["loss_class"] == pytest.approx(terms["loss_ce"], rel=1e-5)
    assert values["loss_l1"] == pytest.approx(5 * terms["loss_bbox"], rel=1e-5)
    assert values["loss_giou"] == pytest.approx(2 * terms["loss_giou"], rel=1e-5)

    gradients = flatten_dict({"params": gradients}, sep="/")
    assert_gradients(gradients, case.files, case.expected["gradients"], tmp_path)
