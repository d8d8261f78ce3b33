from functools import partial

import jax
import numpy as np
import pytest

from jaxdet import parallel
from jaxdet.structures import Losses, Term
from jaxdet.training import Experiment, Sgd
from jaxdet.training.state import State
from jaxdet.training.step import Execution, Scalars, train_step
from tests.helpers import assert_trees_close, first_devices, random_batch, tiny_detr, variables_of
from tests.training.toy import Toy

# After one step, its momentum is the gradient.
OPTIMIZER = Sgd(1e-2, weight_decay=0, frozen=("backbone/stage1*",))
DETR = Experiment(tiny_detr(), optimizer=OPTIMIZER, steps=1)
TOY = Experiment(Toy(dropout=0), optimizer=Sgd(0.5, 0), steps=1, ema=0.6)
BATCH = random_batch([0, 0, 1, 9])


def compile_step(count, experiment=DETR, **execution):
    devices = first_devices(count)
    step = partial(train_step, experiment.model, experiment.optimizer, Execution(**execution))
    return devices, devices.map(step), Scalars.of(experiment)


def take_step(compiled, state, batch=BATCH, number=0):
    devices, step, scalars = compiled
    scalars = devices.repeat(scalars._replace(step=np.int32(number)))
    return step(devices.replicate(state), scalars, *devices.split(batch))


def first_state(experiment):
    return State.create(variables_of(experiment.model), experiment.optimizer, bool(experiment.ema))


@pytest.fixture(scope="module")
def state():
    return first_state(DETR)


@pytest.fixture(scope="module")
def in_four_parts():
    return compile_step(2, accumulate=2, remat=True)


def test_devices_accumulation_and_remat_give_the_whole_batchs_gradient(state, in_four_parts):
    def loss(params):
        variables = state.variables_with(state.live._replace(params=params))
        losses = DETR.model.apply(variables, *BATCH, True, method="loss")
        return losses.total, losses.values

    gradients, values = jax.jit(jax.grad(loss, has_aux=True))(state.live.params)
    after, report = parallel.one_copy(take_step(in_four_parts, state))
    assert_trees_close({name: report.values[name] for name in values}, values, rtol=1e-5)
    assert_trees_close(after.optimizer[2].trace, gradients, rtol=1e-3, atol=1e-4)


def test_accumulation_normalises_by_counts_that_depend_on_the_network():
    class Picky(Toy):
        def loss(self, images, targets, train):
            boxes = self(images)
            return Losses({"own": Term((boxes**2).sum(), (10 * boxes).sum())}, {})

    experiment = TOY.override({"model": Picky(), "optimizer.frozen": ["norm/*"]})
    whole, parts = (
        parallel.one_copy(
            take_step(compile_step(1, experiment, accumulate=n), first_state(experiment))
        )
        for n in (1, 4)
    )
    assert_trees_close(parts, whole, rtol=1e-4, atol=1e-7)
    assert_trees_close(whole[0].live.statistics, first_state(experiment).live.statistics, rtol=0)


@pytest.mark.parametrize("objects", [[0, 3], [16, 9]])
def test_counting_for_accumulation_needs_no_network_and_equals_the_match(objects, state):
    def normalisers(variables, matcher):
        model = DETR.override({"model.criterion.matcher": matcher}).model
        losses = model.apply(variables, *random_batch(objects), True, method="loss")
        return {name: term.normaliser for name, term in losses.terms.items()}

    count = jax.jit(partial(normalisers, matcher=DETR.model.criterion.matcher))
    lowered = count.lower(state.variables)
    assert "dot_general" not in lowered.as_text()
    pairs = np.minimum(objects, DETR.model.queries).sum()
    expected = {"class": pairs + 0.1 * (2 * DETR.model.queries - pairs), "giou": pairs, "l1": pairs}
    assert_trees_close(lowered.compile()(state.variables), expected, rtol=1e-6)


def test_frozen_parameters_stay_and_the_others_move(state, in_four_parts):
    after, _ = parallel.one_copy(take_step(in_four_parts, state))
    assert state.frozen and all(path.startswith("backbone/stage1") for path in state.frozen)
    assert_trees_close(after.frozen, state.frozen)
    stayed = [p for p, x in state.live.params.items() if (after.live.params[p] == x).all()]
    # The first decoder layer's queries start as zeros, which give its self-attention no gradient.
    assert all("decoder/layer0/self_attention/" in p for p in stayed if "kernel" in p)


def test_a_non_finite_cost_in_one_part_skips_the_update_on_all_devices(state, in_four_parts):
    images, targets = random_batch([0, 0, 1, 9])
    targets.boxes[2, 0] = np.nan
    after, report = take_step(in_four_parts, state, (images, targets))
    assert report.applied.tolist() == [False, False]
    assert_trees_close(after, in_four_parts[0].repeat(state))


def test_the_average_warms_up_with_the_run_and_a_skipped_step_changes_nothing():
    compiled, state = compile_step(2, TOY), first_state(TOY)
    expected = state.live
    for number, decay in [(0, 0), (1, 0.1), (9, 0.5), (1000, 0.6)]:
        state, _ = parallel.one_copy(take_step(compiled, state, number=number))
        blend = partial(lambda decay, old, new: decay * old + (1 - decay) * new, decay)
        expected = jax.tree.map(blend, expected, state.live)
        assert_trees_close(state.average, expected, rtol=1e-5, atol=1e-7)
    assert (state.live.statistics["norm"]["mean"] != 0).all()
    images, targets = random_batch([1] * 4)
    targets.boxes[0] = np.inf
    after, _ = parallel.one_copy(take_step(compiled, state, (images, targets)))
    assert_trees_close(after, state, rtol=0)


def test_scalars_are_data(state):
    def program(experiment):
        devices, step, scalars = compile_step(1, experiment)
        return step.lower(*devices.repeat((state, scalars)), *devices.split(BATCH)).as_text()

    changes = {
        "seed": 3,
        "optimizer.learning_rate": 0.5,
        "optimizer.weight_decay": 0.1,
        "model.criterion.costs.l1.weight": 9,
        "model.criterion.losses.giou.weight": 0.3,
    }
    usual = program(DETR)
    assert program(DETR.override(changes)) == usual and "callback" not in usual
