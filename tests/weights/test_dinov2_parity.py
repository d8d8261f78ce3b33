"""Against transformers, on a padded batch of two sizes, neither of them the checkpoint's own."""

import jax
import pytest
from flax.traverse_util import unflatten_dict

from jaxdet import backbones, recipes, weights
from tests.helpers import recorded
from tests.reference import VIT_SIZES
from tests.weights.parity import assert_summary, checkpoint, padded_batch, seeded_tensors


def assert_stages(backbone, files, expected):
    params = unflatten_dict(weights.convert(files).variables, sep="/")["params"]["backbone"]

    def run(params, images):
        return [(x.values, x.valid) for x in backbone.apply({"params": params}, images)]

    stages = jax.device_get(jax.jit(run)(params, padded_batch(VIT_SIZES)[0]))
    for index, image in enumerate(expected["images"]):
        for (values, valid), summary in zip(stages, image, strict=True):
            assert_summary("stage", values[index][valid[index]], summary)


def test_a_small_random_model(tmp_path):
    expected = recorded("dinov2_tiny")
    files = checkpoint(tmp_path, expected["config"], seeded_tensors(expected))
    assert_stages(backbones.VisionTransformer(16, 2, (1, 1, 1, 1), grid=5), files, expected)


@pytest.mark.long
def test_the_published_model():
    files = weights.download("facebook/dinov2-small")
    assert_stages(backbones.dinov2_small(), files, recorded("dinov2_small"))


@pytest.mark.parametrize(
    ("recipe", "changes", "expected"),
    [
        ("fcos", {"model.backbone": "dinov2_small"}, "facebook/dinov2-small"),
        ("dino", {"model.backbone": "resnet50"}, "timm/resnet50.tv_in1k"),
        ("dino", {"model.backbone": "resnet50", "weights": None}, None),
        ("detr", {"model.backbone": "resnet50"}, "facebook/detr-resnet-50"),
        ("detr-tiny", {"model.backbone": "resnet18"}, None),
    ],
)
def test_another_backbone_brings_its_weights(recipe, changes, expected):
    assert recipes.RECIPES[recipe]().override(changes).weights == expected
