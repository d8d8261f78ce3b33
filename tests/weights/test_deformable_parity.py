"""Against transformers, on a padded batch of two images that it saw one at a time."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

import jaxdet
from jaxdet import config, ops, weights
from jaxdet.errors import UserError
from tests.helpers import recorded, write_json
from tests.reference import DEFORMABLE_SIZES
from tests.weights.parity import (
    assert_gradients,
    assert_summary,
    checkpoint,
    padded_batch,
    seeded_tensors,
)

pytestmark = pytest.mark.usefixtures("optimised")

IMAGES, TARGETS = padded_batch(DEFORMABLE_SIZES)
THEIR_WEIGHTS = {"costs.class.weight": 1, "losses.class.weight": 1}
# The two-stage model has most of their parts too.
SIMPLER = [pytest.param(kind, marks=pytest.mark.long) for kind in ("plain", "refining")]


@pytest.fixture(scope="module", params=[*SIMPLER, "two_stage"])
def case(request, tmp_path_factory):
    expected = recorded(f"deformable_{request.param}")
    files = checkpoint(tmp_path_factory.mktemp("hf"), expected["config"], seeded_tensors(expected))
    pretrained = weights.convert(files)
    variables = unflatten_dict(pretrained.variables, sep="/")
    criterion = config.override(pretrained.model.criterion, THEIR_WEIGHTS)

    def decoder_loss(params):  # transformers has no loss on proposals
        layers, proposals = pretrained.model.apply(variables | {"params": params}, IMAGES)
        losses = criterion(layers, TARGETS, IMAGES.sizes)
        return losses.total, {"values": losses.values, "layers": layers, "proposals": proposals}

    gradients, found = jax.jit(jax.grad(decoder_loss, has_aux=True))(variables["params"])
    return SimpleNamespace(expected=expected, files=files, gradients=gradients, **found)


def fractions(boxes):
    return ops.xyxy_to_cxcywh(boxes / ops.extent(IMAGES.sizes))


def test_every_layers_logits_and_boxes(case):
    for index, image in enumerate(case.expected["images"]):
        np.testing.assert_allclose(case.layers.logits[:, index], image["logits"], atol=2e-4)
        np.testing.assert_allclose(
            fractions(case.layers.boxes)[:, index], image["pred_boxes"], atol=2e-5
        )
        assert (case.proposals is not None) == ("proposals" in image)
        if case.proposals:
            own = case.proposals.valid[0, index]
            assert_summary(
                "objectness", case.proposals.logits[0, index, own, 0], image["objectness"]
            )
            assert_summary(
                "proposals", fractions(case.proposals.boxes)[0, index, own], image["proposals"]
            )


def test_losses(case):
    terms = case.expected["terms"]
    expected = terms["loss"], terms["loss_ce"], 5 * terms["loss_bbox"], 2 * terms["loss_giou"]
    found = [case.values[name] for name in ("loss", "loss_class", "loss_l1", "loss_giou")]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_gradients(case, tmp_path):
    gradients = flatten_dict({"params": case.gradients}, sep="/")
    assert_gradients(gradients, case.files, case.expected["gradients"], tmp_path)


@pytest.mark.long
def test_a_folder_with_both_copies_of_its_heads_predicts_unless_they_differ(tmp_path):
    expected = recorded("deformable_two_stage")
    tensors = seeded_tensors(expected)
    tensors |= {
        n.removeprefix("model.decoder."): t.copy() for n, t in tensors.items() if "_embed." in n
    }
    write_json(
        tmp_path / "preprocessor_config.json", {"size": {"shortest_edge": 75, "longest_edge": 139}}
    )
    checkpoint(tmp_path, expected["config"], tensors)
    (found,) = jaxdet.load(tmp_path).predict(IMAGES.pixels[1, :75, :139], threshold=0)
    scores = np.sort(jax.nn.sigmoid(np.array(expected["images"][1]["logits"][-1])).ravel())[::-1]
    np.testing.assert_allclose(found.scores, scores, atol=1e-4)

    tensors["bbox_embed.1.layers.0.bias"] += 1
    with pytest.raises(UserError, match="differs from its copy"):
        weights.convert(checkpoint(tmp_path, expected["config"], tensors))


def test_unsupported_settings_are_refused(tmp_path):
    expected = recorded("deformable_plain")
    files = checkpoint(
        tmp_path, expected["config"] | {"decoder_n_points": 2}, seeded_tensors(expected)
    )
    with pytest.raises(UserError, match="decoder_n_points is 2"):
        weights.convert(files)
