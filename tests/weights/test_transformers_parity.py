"""Against outputs of transformers, recorded by scripts/record_transformers.py."""

import json
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxdet import ops, weights
from jaxdet.losses import SetLoss
from jaxdet.structures import Images, Targets
from tests.helpers import write_json
from tests.reference import probe, seeded_batch, seeded_tensor

FIXTURES = Path(__file__).parents[1] / "fixtures"


def checkpoint(folder, config, tensors):
    write_json(folder / "config.json", config)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return weights.download(str(folder))


@pytest.fixture(
    scope="module", params=["basic", "bottleneck", pytest.param("resnet50", marks=pytest.mark.long)]
)
def case(request, tmp_path_factory):
    expected = json.loads((FIXTURES / f"detr_{request.param}.json").read_text())
    if "shapes" in expected:
        tensors = {name: seeded_tensor(name, shape) for name, shape in expected["shapes"].items()}
        files = checkpoint(tmp_path_factory.mktemp("detr"), expected["config"], tensors)
    else:
        files = weights.download("facebook/detr-resnet-50")
    pretrained = weights.convert(files)
    pixels, labels, boxes = seeded_batch(*expected["size"])
    sizes = np.array([expected["size"]] * 2)
    valid = np.arange(6) < np.array([[len(own)] for own in labels])
    targets = Targets(np.zeros((2, 6, 4), np.float32), np.zeros((2, 6), int), valid)
    targets.boxes[valid], targets.labels[valid] = np.vstack(boxes), np.hstack(labels)
    # transformers saw no padding. Ours is bright, and must change nothing.
    canvas = np.pad(pixels, ((0, 0), (0, 53), (0, 21), (0, 0)), constant_values=255)
    return SimpleNamespace(
        expected=expected,
        files=files,
        model=pretrained.model,
        variables=unflatten_dict(pretrained.variables, sep="/"),
        images=Images(canvas, sizes),
        targets=targets._replace(boxes=ops.cxcywh_to_xyxy(targets.boxes) * ops.extent(sizes)),
    )


def assert_summary(values, direction, expected, tolerance=1e-4):
    values = np.asarray(values, float)
    found = np.linalg.norm(values), (values * direction).sum()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * expected[0] + 2e-5)


def test_every_backbone_stage(case):
    stages = jax.jit(lambda v: case.model.apply(v, method=lambda m: m.backbone(case.images)))(
        case.variables
    )
    for stage, expected in zip(stages, case.expected["stages"], strict=True):
        height, width = stage.sizes[0]
        values = stage.values[:, :height, :width]
        assert_summary(values, probe("stage", values.shape), expected)


def test_logits_boxes_and_matches(case):
    layers = jax.jit(case.model.apply)(case.variables, case.images)
    logits = layers.logits_and_background
    boxes = ops.xyxy_to_cxcywh(layers.boxes[-1] / ops.extent(case.images.sizes))
    np.testing.assert_allclose(logits[-1, :, :20, -4:], case.expected["logits"], atol=2e-4)
    np.testing.assert_allclose(boxes[:, :20], case.expected["boxes"], atol=2e-5)
    assert_summary(logits, probe("logits", logits.shape), case.expected["all_logits"])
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

    # Converting a checkpoint of probes brings each to our layout. Its first value identifies it.
    probes = {name: probe(name, t.shape) for name, t in case.files.tensors().items() if t.ndim}
    name_of = {float(values.flat[0]): name for name, values in probes.items()}
    directions = weights.convert(checkpoint(tmp_path, case.files.config, probes)).variables
    gradients = flatten_dict({"params": gradients}, sep="/")
    assert len(gradients) == len(case.expected["gradients"])
    for path, gradient in gradients.items():
        expected = case.expected["gradients"][name_of[float(directions[path].flat[0])]]
        assert_summary(gradient, directions[path], expected, tolerance=2e-3)
