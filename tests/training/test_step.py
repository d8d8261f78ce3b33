from functools import partial

import numpy as np
import optax
import pytest

from jaxdet import parallel
from jaxdet.errors import UserError
from jaxdet.training import AdamW, ConstantWarmup, Cosine, Experiment, Group, Sgd, StepDecay
from jaxdet.training.state import State
from jaxdet.training.step import Scalars, train_step
from tests.helpers import assert_trees_close, first_devices, random_batch, tiny_detr, variables_of

OPTIMIZER = AdamW(
    1e-2,
    0.1,
    clip_norm=0,
    groups=(Group("head", ("head/*",), 0.5, 0),),
    frozen=("backbone/stage1*",),
)
EXPERIMENT = Experiment(tiny_detr(), optimizer=OPTIMIZER, steps=1)
BATCH = random_batch([0, 0, 1, 9])


def compile_step(count, experiment=EXPERIMENT):
    devices = first_devices(count)
    return devices, devices.map(partial(train_step, experiment.model, experiment.optimizer))


def take_step(compiled, state, batch=BATCH):
    devices, step = compiled
    scalars = devices.repeat(Scalars.of(EXPERIMENT))
    return step(devices.replicate(state), scalars, *devices.split(batch))


@pytest.fixture(scope="module")
def state():
    return State.create(variables_of(EXPERIMENT.model), OPTIMIZER)


@pytest.fixture(scope="module")
def on_two():
    return compile_step(2)


def test_one_and_two_devices_give_the_same_losses_and_gradients(state, on_two):
    (one, report_one), (two, report_two) = (
        parallel.one_copy(take_step(compiled, state)) for compiled in (compile_step(1), on_two)
    )
    assert_trees_close(report_one, report_two, rtol=1e-5)
    # After one step, Adam's first moment is a tenth of the gradient.
    assert_trees_close(one.moments, two.moments, rtol=1e-3, atol=1e-5)


def test_frozen_parameters_stay_and_the_others_move(state, on_two):
    after, _ = parallel.one_copy(take_step(on_two, state))
    assert state.frozen and all(path.startswith("backbone/stage1") for path in state.frozen)
    assert_trees_close(after.frozen, state.frozen)
    assert all((after.trainable[p] != v).any() for p, v in state.trainable.items() if "kernel" in p)


def test_a_non_finite_cost_on_one_device_skips_the_update_on_all(state, on_two):
    images, targets = random_batch([0, 0, 1, 9])
    targets.boxes[3, 0] = np.nan
    after, report = take_step(on_two, state, (images, targets))
    assert report.applied.tolist() == [False, False]
    assert_trees_close(after, on_two[0].repeat(state))


def test_scalars_are_data(state):
    def program(experiment):
        devices, step = compile_step(1, experiment)
        return step.lower(
            *devices.repeat((state, Scalars.of(experiment))), *devices.split(BATCH)
        ).as_text()

    changes = {
        "seed": 3,
        "optimizer.learning_rate": 0.5,
        "optimizer.weight_decay": 0,
        "model.criterion.costs.l1.weight": 9,
        "model.criterion.losses.giou.weight": 0.3,
    }
    assert program(EXPERIMENT.override(changes)) == program(EXPERIMENT)
    assert "callback" not in program(EXPERIMENT)


def test_groups_and_clipping_agree_with_optax_adamw():
    ours = AdamW(1e-2, 0.1, 0.5, groups=OPTIMIZER.groups).transformation(0.3)
    groups = {
        "body/w": optax.adamw(3e-3, weight_decay=0.1),
        "head/w": optax.adamw(1.5e-3, weight_decay=0),
    }
    theirs = optax.chain(
        optax.clip_by_global_norm(0.5), optax.partition(groups, {p: p for p in groups})
    )
    results = []
    for transformation in (ours, theirs):
        params = {path: np.linspace(-1, 2, 5, dtype=np.float32) for path in groups}
        moments = transformation.init(params)
        for size in (5, 0.01, 1):
            updates, moments = transformation.update(
                {p: size * v**2 for p, v in params.items()}, moments, params
            )
            params = optax.apply_updates(params, updates)
        results.append(params)
    assert_trees_close(*results, rtol=1e-6)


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
