from functools import partial

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jaxdet import backbones
from jaxdet.losses import focal_set_loss
from jaxdet.models import (
    DeformableDetr,
    Detr,
    EncoderDetr,
    Fcos,
    Proposals,
    RefiningHeads,
    TopK,
    dino,
    rt_detr,
)
from jaxdet.structures import Images
from tests.helpers import (
    TINY_BACKBONE,
    assert_trees_close,
    random_batch,
    tiny_deformable,
    tiny_detr,
    tiny_dino,
    tiny_dn_detr,
    tiny_fcos,
    tiny_light_dense,
    tiny_rt_detr,
    variables_of,
)

SMALL_RESNET = backbones.ResNet(depths=(1, 1), widths=(4, 8))
TINY_VIT = backbones.VisionTransformer(8, 2, (1, 0, 0), patch=6, grid=3)
MODELS = {
    "detr": tiny_detr(backbone=SMALL_RESNET),
    "encoder": EncoderDetr(
        num_classes=3, backbone=TINY_BACKBONE, width=16, hidden=16, decode=TopK(20)
    ),
    "deformable": tiny_deformable(),
    # More queries than the small image has tokens.
    "two-stage": tiny_deformable(queries=Proposals(900), readout=RefiningHeads(), decode=TopK(20)),
    "dn-detr": tiny_dn_detr(),
    "dino": tiny_dino(backbone=TINY_VIT, neck=backbones.ChannelMapper(extra=0), decode=TopK(20)),
    "rt-detr": tiny_rt_detr(backbone=backbones.ResNetD((1, 1), (4, 8)), decode=TopK(20)),
    "fcos": tiny_fcos(),
    "light": tiny_light_dense(),
    "fcos-set": tiny_fcos(criterion=focal_set_loss(), decode=TopK(20)),
}


LONG = dict.fromkeys(MODELS.keys() - {"detr", "fcos"}, pytest.mark.long)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(model, id=name, marks=LONG.get(name, ())) for name, model in MODELS.items()
    ],
)
def model_and_variables(request):
    """No weight is left at zero, where it would hide a fault."""
    rng, variables = np.random.default_rng(0), variables_of(request.param)
    noisy = jax.tree.map(lambda x: x + 0.05 * rng.standard_normal(x.shape, x.dtype), variables)
    return request.param, noisy


def test_detections_and_losses_depend_on_neither_canvas_nor_batchmates(model_and_variables):
    model, variables = model_and_variables

    @jax.jit
    def first_image(images, targets):
        found = model.apply(variables, images, method="detect")
        alone = jax.tree.map(lambda x: x[:1], (images, targets))
        losses = model.apply(variables, *alone, False, method="loss")
        return jax.tree.map(lambda x: x[0], found), losses.values

    pixels = np.random.default_rng(0).integers(256, size=(2, 64, 96, 3), dtype=np.uint8)
    _, targets = random_batch([3, 1], side=21)
    alone = first_image(Images(pixels[:1, :21, :45], np.array([[21, 45]])), targets)
    together = first_image(Images(pixels, np.array([[21, 45], [64, 96]])), targets)
    assert alone[0].valid.all()
    assert_trees_close(together, alone, atol=1e-4, rtol=1e-5)


def test_a_batch_without_objects_learns_only_background(model_and_variables):
    model, variables = model_and_variables
    images, targets = random_batch([0, 0])
    targets.boxes[:], targets.labels[:] = np.nan, 99

    def loss(variables):
        losses = model.apply(
            variables, images, targets, True, method="loss", rngs=jax.random.key(0)
        )
        return losses.total, {name: term.value for name, term in losses.terms.items()}

    gradients, terms = jax.jit(jax.grad(loss, has_aux=True))(variables)
    gradients = jax.tree.leaves(gradients)
    assert all(np.isfinite(g).all() for g in gradients) and any(g.any() for g in gradients)
    for name, value in terms.items():
        assert (value > 0) == (name.endswith("class") and "denoising" not in name)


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


@pytest.mark.parametrize(
    ("model", "millions"),
    [
        (Detr(num_classes=91), 41),
        (DeformableDetr(num_classes=91), 40),
        (DeformableDetr(num_classes=91, queries=Proposals(), readout=RefiningHeads()), 41),
        (dino().clone(num_classes=91), 46),  # published as 47, rounded up
        (rt_detr().clone(num_classes=80), 42),
        (Fcos(num_classes=91), 32),
    ],
)
def test_default_models_have_the_papers_parameter_counts(model, millions):
    assert count_parameters(model, random_batch([0])[0]) // 10**6 == millions
