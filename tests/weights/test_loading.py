import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import jaxdet
from jaxdet import weights
from jaxdet.backbones import ResNet
from jaxdet.data import Category, Sizing
from jaxdet.errors import UserError
from tests.helpers import recorded, tiny_detr, write_json
from tests.weights.parity import checkpoint, seeded_tensors

RECORDED = recorded("detr_basic")
TENSORS = seeded_tensors(RECORDED)
BACKBONE = ResNet(depths=(1, 2, 1, 1), widths=(8, 12, 16, 24), bottleneck=False)


def test_a_folder_loads_with_its_preprocessing(tmp_path):
    write_json(
        tmp_path / "preprocessor_config.json", {"size": {"shortest_edge": 40, "longest_edge": 64}}
    )
    checkpoint(tmp_path, RECORDED["config"], TENSORS)
    predictor = jaxdet.load(tmp_path)
    assert (predictor.sizing, predictor.model.backbone) == (Sizing(64, 40), BACKBONE)
    assert [category.name for category in predictor.classes] == ["LABEL_0", "LABEL_1", "LABEL_2"]


@pytest.mark.parametrize(
    ("names", "replaced"),
    [(["LABEL_0", "LABEL_1", "LABEL_2"], False), (["a", "b", "c"], True), (["a"], True)],
)
def test_only_the_class_head_is_replaced(names, replaced, tmp_path):
    pretrained = weights.convert(checkpoint(tmp_path, RECORDED["config"], TENSORS))
    classes = tuple(Category(name, 0) for name in names)
    model = pretrained.model.clone(num_classes=len(classes))
    variables = flatten_dict(weights.initial_variables(model, classes, pretrained, 0), sep="/")
    changed = {
        path
        for path, value in variables.items()
        if not np.array_equal(value, pretrained.variables[path])
    }
    assert changed == (
        {"params/head/classifier/kernel", "params/head/classifier/bias"} if replaced else set()
    )


def test_an_imagenet_backbone_loads_only_where_it_fits(tmp_path):
    tensors = {"resnet." + n.split(".model.")[1]: t for n, t in TENSORS.items() if "backbone" in n}
    tensors["classifier.1.bias"] = np.zeros(1000, np.float32)
    pretrained = weights.convert(checkpoint(tmp_path, {"model_type": "resnet"}, tensors))
    variables = weights.initial_variables(tiny_detr(backbone=BACKBONE), (), pretrained, 0)
    stem = variables["constants"]["backbone"]["stem"]["norm"]
    assert (stem["variance"] == tensors["resnet.embedder.embedder.normalization.running_var"]).all()
    with pytest.raises(UserError, match="does not fit the model, at backbone/stage3_1"):
        weights.initial_variables(
            tiny_detr(backbone=BACKBONE.clone(depths=(1, 2, 2, 1))), (), pretrained, 0
        )
    with pytest.raises(UserError, match="only a backbone"):
        jaxdet.load(tmp_path).predict(np.zeros((8, 8), np.uint8))


@pytest.mark.parametrize(
    ("settings", "tensors", "message"),
    [
        ({"dilation": True}, TENSORS, "its dilation is True"),
        ({"model_type": "bert"}, TENSORS, "'bert' model"),
        ({}, TENSORS | {"mask_head.weight": np.zeros(1)}, "unknown tensor 'mask_head.weight'"),
        ({}, {n: t for n, t in TENSORS.items() if "fc2" not in n}, "do not fit the model"),
    ],
)
def test_unsupported_checkpoints_are_refused(settings, tensors, message, tmp_path):
    checkpoint(tmp_path, RECORDED["config"] | settings, tensors)
    with pytest.raises(UserError, match=message):
        jaxdet.load(tmp_path).predict(np.zeros((8, 8), np.uint8))
