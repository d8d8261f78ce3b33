from functools import partial

import jax
import numpy as np
import optax
import pytest

from jaxdet import config
from jaxdet.errors import UserError
from jaxdet.training import AdamW, ConstantWarmup, Cosine, Group, Muon, Optax, Sgd, StepDecay
from jaxdet.training.state import State
from tests.helpers import assert_trees_close, tiny_experiment

HEAD = Group("head", ("head/*",), 0.5, 0)


def descend(transformation, paths, moments=None):
    params = {path: np.linspace(-1, 2, 6, dtype=np.float32).reshape(2, 3) for path in paths}
    moments, update = moments or transformation.init(params), jax.jit(transformation.update)
    for size in (5, 0.01, 1):
        updates, moments = update({p: size * v**2 for p, v in params.items()}, moments, params)
        params = optax.apply_updates(params, updates)
    return params


def test_groups_and_clipping_agree_with_optax_adamw():
    groups = {
        "body/w": optax.adamw(3e-3, weight_decay=0.1),
        "head/w": optax.adamw(1.5e-3, weight_decay=0),
    }
    theirs = optax.chain(
        optax.clip_by_global_norm(0.5), optax.partition(groups, {p: p for p in groups})
    )
    for kind in (AdamW, partial(Optax, optax.adam)):
        ours = kind(1e-2, 0.1, 0.5, groups=(HEAD,)).transformation(0.3)
        assert_trees_close(descend(ours, groups), descend(theirs, groups), rtol=1e-6)


@pytest.mark.parametrize(
    "method",
    [optax.lion, optax.adagrad, optax.sgd, partial(optax.noisy_sgd, key=3), optax.contrib.muon],
    ids=config.name_of,
)
def test_any_optax_optimiser_acts_as_in_optax_from_a_stored_state(method):
    ours, params = Optax(method, 0.1, clip_norm=0), {"w": np.ones((2, 3), np.float32)}
    stored = jax.tree.map(np.array, State.create({"params": params}, ours).stored)
    moments = State.restore(stored, ours, False).optimizer
    expected = descend(method(0.05), "w")
    assert_trees_close(descend(ours.transformation(0.5), "w", moments), expected, rtol=1e-5)


def test_optax_optimisers_have_names_and_settings():
    words = ["optimizer=Optax", "optimizer.method=lion", "optimizer.method.b1=0.8"]
    experiment = tiny_experiment("").override(config.parse_overrides(words))
    stored = config.describe(experiment.optimizer)["with"]["method"]
    assert stored == {"part": "lion", "with": {"b1": 0.8}}
    renamed = experiment.override(
        {"optimizer.method": "adafactor"}
    )  # all its options have defaults
    assert renamed.optimizer.method is optax.adafactor
    with pytest.raises(UserError, match=r"Optax\(optax.lion, learning_rate"):
        experiment.override(optimizer=optax.adam(1e-3))


def test_layer_decay_slows_each_block_of_the_backbone_in_turn():
    blocks = {"head": 1, "stage10_0": 0.5, "stage2_1": 0.25, "stage2_0": 0.125, "stem": 0.0625}
    rates = {("head/w" if n == "head" else f"backbone/{n}/w"): x for n, x in blocks.items()}
    transformation = Sgd(1, 0, layer_decay=0.5).transformation()
    ones = dict.fromkeys(rates, np.float32(1))
    updates, _ = transformation.update(ones, transformation.init(ones), ones)
    assert {path: -float(update) for path, update in updates.items()} == rates


def test_sgd_follows_pytorchs_formula():
    groups = (Group("biases", ("*/bias",), rate=2, decay=0),)
    transformation = Sgd(0.1, 0.01, groups=groups).transformation(0.5)
    params = {"a/kernel": np.float32(3), "a/bias": np.float32(3)}
    moments = transformation.init(params)
    expected, velocity = np.array([3.0, 3.0]), 0
    for gradient in np.float32([5, -1, 2]):
        updates, moments = transformation.update(dict.fromkeys(params, gradient), moments, params)
        params = optax.apply_updates(params, updates)
        velocity = 0.9 * velocity + gradient + [0.01, 0] * expected
        expected = expected - [0.05, 0.1] * velocity
    assert [params["a/kernel"], params["a/bias"]] == pytest.approx(expected)


def test_a_pattern_that_matches_nothing_is_refused():
    with pytest.raises(UserError, match=r"'bakbone/.*' matches no parameter.*backbone/stem"):
        AdamW(frozen=("bakbone/*",)).trainable(["backbone/stem/kernel"])


def test_schedules():
    assert [Cosine(warmup=0)(p) for p in (0, 0.5, 1)] == pytest.approx([1, 0.5, 0])
    decay = StepDecay(drops=(0.5, 0.9), warmup=0.2)
    assert [decay(p) for p in (0.1, 0.3, 0.6, 0.95)] == pytest.approx([0.5, 1, 0.1, 0.01])
    warmed = ConstantWarmup(StepDecay(drops=(0.5,)), warmup=0.2, factor=0.25)
    assert [warmed(p) for p in (0.1, 0.3, 0.6)] == pytest.approx([0.25, 1, 0.1])


def test_muon_orthogonalises_wide_kernels_and_leaves_the_rest_to_adam():
    rng = np.random.default_rng(0)
    shapes = dict.fromkeys(("conv/kernel", "body/kernel", "classifier/kernel"), (3, 3, 4, 16))
    shapes |= {"box/kernel": (16, 4), "table": (16, 16)}
    gradients = {path: rng.normal(size=shape).astype("f") for path, shape in shapes.items()}
    method = Muon(adam_for=("body/*",))(1.0)
    updates, _ = jax.jit(lambda g: method.update(g, method.init(g), g))(gradients)

    left, _, right = np.linalg.svd(gradients["conv/kernel"].reshape(36, 16), full_matrices=False)
    singular = left.T @ updates.pop("conv/kernel").reshape(36, 16) @ right.T / (-0.2 * 36**0.5)
    np.testing.assert_allclose(singular, np.eye(16), atol=0.33)  # Newton-Schulz stops this close
    for path, update in updates.items():
        np.testing.assert_allclose(update / update.max(), -np.sign(gradients[path]), atol=1e-3)
