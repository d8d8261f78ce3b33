"""bfloat16 and rematerialisation."""

from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from jaxdet import backbones, ops, precision, remat
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer
from jaxdet.structures import Images
from tests.helpers import assert_trees_close, tiny_deformable, tiny_detr, tiny_fcos

WIDE = Images(
    np.random.default_rng(0).integers(256, size=(1, 16, 1333, 3), dtype=np.uint8),
    np.array([[16, 1333]]),
)


def shapes_of(module, *inputs, **options):
    return jax.eval_shape(partial(module.init, **options), jax.random.key(0), *inputs)


def random_like(shapes, scale=0.2):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: rng.normal(0, scale, x.shape).astype(x.dtype), shapes)


def products(jaxpr, path=""):
    """Each matrix product's and convolution's module, and its operands' type."""
    for equation in jaxpr.eqns:
        here = f"{path}/{equation.source_info.name_stack}"
        if equation.primitive.name in ("dot_general", "conv_general_dilated"):
            yield here, equation.invars[0].aval.dtype.name
        branches = equation.params.get("branches")  # of which the last is an accelerator's
        for inner in (
            [branches[-1].jaxpr] if branches else jax.extend.core.jaxprs_in_params(equation.params)
        ):
            yield from products(inner, here)


@pytest.mark.parametrize(
    "model",
    [tiny_detr(backbone=backbones.ResNet((1,), (4,))), tiny_deformable(), tiny_fcos()],
    ids=["detr", "deformable", "fcos"],
)
def test_products_are_bfloat16_except_those_that_locate(model):
    with precision.products_in("bfloat16"):
        traced = jax.jit(model.apply).trace(shapes_of(model, WIDE), WIDE)
    found = list(products(traced.jaxpr.jaxpr))
    locating = ("/box/", "/box.", "offsets", "/head/classifier/", "/head0/")
    assert {kind for _, kind in found} == {"bfloat16", "float32"}
    for module, kind in found:
        assert (kind == "float32") == any(name in f"{module}/" for name in locating), module
    assert "bfloat16" not in {leaf.dtype.name for leaf in jax.tree.leaves(traced.out_info)}


def test_small_boxes_far_from_the_origin_keep_their_place_in_bfloat16():
    model = tiny_fcos()
    variables = random_like(shapes_of(model, WIDE))
    variables["params"]["level_scales"][:] = 1
    variables["params"]["head"]["box"]["bias"][:] = 0.5

    def boxes(products):
        with precision.products_in(products):
            return jax.jit(model.apply)(variables, WIDE).boxes[0, 0, :334]  # at stride 4

    full, half = boxes("float32"), boxes("bfloat16")
    assert np.median(ops.boxes.sides(full)) < 8 and full.max() > 1300
    assert 0 < abs(half - full).max() < 0.25


@pytest.mark.parametrize(
    ("platform", "version", "capability", "chosen"),
    [
        ("cpu", "cpu", None, "float32"),
        ("gpu", "PJRT C API\ncuda 13000", "7.5", "float32"),
        ("gpu", "PJRT C API\ncuda 13000", "10.0", "bfloat16"),
        ("gpu", "PJRT C API\nrocm 70000", "gfx942", "float32"),
        ("tpu", "libtpu", None, "bfloat16"),
    ],
)
def test_bfloat16_is_the_default_where_hardware_has_it(platform, version, capability, chosen):
    client = SimpleNamespace(platform_version=version)
    device = SimpleNamespace(platform=platform, client=client, compute_capability=capability)
    assert [precision.resolve(name, device) for name in ("auto", "float32")] == [chosen, "float32"]


def test_remat_keeps_less_and_draws_the_same_dropout():
    layers, x = Transformer(2, 2, 64, 0.5), np.random.default_rng(0).normal(size=(2, 30, 8))
    tokens = Tokens(np.float32(x), np.float32(x))
    variables = random_like(shapes_of(layers, tokens, train=False))

    def results(is_on):
        def loss(variables):
            outputs = layers.apply(variables, tokens, train=True, rngs=jax.random.key(0))
            return (outputs[-1].content ** 3).sum()

        with remat.enabled(is_on):
            kept = jax.tree.leaves(jax.eval_shape(lambda: jax.vjp(loss, variables)[1]))
            return sum(leaf.size for leaf in kept), jax.jit(jax.grad(loss))(variables)

    (all_kept, usual), (few_kept, recomputed) = results(False), results(True)
    assert few_kept < all_kept / 5
    assert_trees_close(recomputed, usual, rtol=1e-4, atol=1e-5)
