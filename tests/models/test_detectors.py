from functools import partial

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jaxdet import backbones
from jaxdet.matching import Predictions
from jaxdet.models import Detr, EncoderDetr, TopK
from jaxdet.structures import Images
from tests.helpers import TINY_BACKBONE, assert_trees_close, random_batch, tiny_detr, variables_of

SMALL_RESNET = backbones.ResNet(depths=(1, 1), widths=(4, 8))
MODELS = {
    "detr": tiny_detr(backbone=SMALL_RESNET),
    "encoder": EncoderDetr(
        num_classes=3, backbone=TINY_BACKBONE, width=16, hidden=16, decode=TopK(20)
    ),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_detections_depend_on_neither_canvas_nor_batchmates(model):
    detect = jax.jit(partial(model.apply, variables_of(model), method="detect"))
    pixels = np.random.default_rng(0).integers(256, size=(2, 64, 96, 3), dtype=np.uint8)
    alone = detect(Images(pixels[:1, :21, :45], np.array([[21, 45]])))
    together = detect(Images(pixels, np.array([[21, 45], [64, 96]])))
    assert_trees_close(jax.tree.map(lambda x: x[:1], together), alone, atol=1e-4)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_batch_without_objects_has_finite_gradients(model):
    def loss(variables):
        return model.apply(variables, *random_batch([0, 0]), True, method="loss").total

    gradients = jax.tree.leaves(jax.jit(jax.grad(loss))(variables_of(model)))
    assert all(np.isfinite(g).all() for g in gradients) and any(g.any() for g in gradients)


def test_dropout_acts_only_in_training():
    model, (images, _) = tiny_detr(dropout=0.5), random_batch([1])
    apply = jax.jit(partial(model.apply, variables_of(model), images), static_argnums=0)
    for train in (True, False):
        first, second = (apply(train, rngs=jax.random.key(seed)).logits for seed in (0, 1))
        assert (first != second).any() == train


def count_parameters(module, images):
    shapes = flatten_dict(jax.eval_shape(module.init, jax.random.key(0), images))
    return sum(leaf.size for path, leaf in shapes.items() if path[-1] not in ("mean", "variance"))


@pytest.mark.parametrize(
    ("backbone", "published", "features"),
    [
        (backbones.resnet18, 11_689_512, 512),
        (backbones.resnet34, 21_797_672, 512),
        (backbones.resnet50, 25_557_032, 2048),
        (backbones.resnet101, 44_549_160, 2048),
    ],
)
def test_resnets_have_torchvisions_parameter_counts(backbone, published, features):
    imagenet_classifier = (features + 1) * 1000
    assert count_parameters(backbone(), random_batch([0])[0]) == published - imagenet_classifier


def test_the_default_detr_has_the_papers_41_million_parameters():
    assert count_parameters(Detr(num_classes=91), random_batch([0])[0]) // 10**6 == 41


def test_top_k_ranks_pairs_and_is_clamped():
    logits = np.array([[[0.0, 3], [2, 1], [9, 9]]], np.float32)
    boxes = np.arange(12, dtype=np.float32).reshape(1, 3, 4)
    found = TopK(100)(Predictions(boxes, logits, valid=np.array([[True, True, False]])))
    assert found.labels[found.valid].tolist() == [1, 0, 1, 0]
    assert found.boxes[found.valid][:, 0].tolist() == [0, 4, 4, 0]
