from functools import partial

import jax
import pytest
from flax.traverse_util import flatten_dict

from jaxdet import backbones, models
from jaxdet.models import (
    DeformableDetr,
    Detr,
    Fcos,
    Proposals,
    RefiningHeads,
    dino,
    rt_detr,
)
from tests.helpers import (
    random_batch,
    tiny_detr,
    variables_of,
)


def test_dropout_acts_only_in_training():
    model, (images, _) = tiny_detr(dropout=0.5), random_batch([1])
    apply = jax.jit(partial(model.apply, variables_of(model), images), static_argnums=0)
    for train in (True, False):
        first, second = (apply(train, rngs=jax.random.key(seed)).logits for seed in (0, 1))
        assert (first != second).any() == train


def count_parameters(module, images):
    init = partial(module.init, method="detect" if hasattr(module, "detect") else None)
    shapes = flatten_dict(jax.eval_shape(init, jax.random.key(0), images))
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


@pytest.mark.parametrize(
    ("model", "millions"),
    [
        (Detr(num_classes=91), 41),
        (DeformableDetr(num_classes=91), 40),
        (DeformableDetr(num_classes=91, queries=Proposals(), readout=RefiningHeads()), 41),
        (dino().clone(num_classes=91), 46),  # published as 47, rounded up
        (rt_detr().clone(num_classes=80), 42),
        (Fcos(num_classes=91), 32),
        (models.RetinaNet(num_classes=80), 37),
        (models.Ssd(num_classes=90), 35),
        pytest.param(models.mask_rcnn().clone(num_classes=90), 44, marks=pytest.mark.long),
    ],
)
def test_default_models_have_the_papers_parameter_counts(model, millions):
    assert count_parameters(model, random_batch([0])[0]) // 10**6 == millions
