from functools import partial

import jax
import numpy as np
import pytest

from jaxdet import config, parallel, recipes
from jaxdet.training.state import State
from jaxdet.training.step import Scalars, train_step
from tests.helpers import random_batch


@pytest.mark.parametrize("name", recipes.RECIPES)
def test_every_recipe_can_be_stored_and_traces_a_step(name):
    experiment = recipes.RECIPES[name]()
    assert config.rebuild(config.describe(experiment)) == experiment
    model, (images, targets) = experiment.model.clone(num_classes=3), random_batch([2], side=64)
    shapes = jax.eval_shape(partial(model.init, method="detect"), jax.random.key(0), images)
    state = State.create(jax.tree.map(lambda x: np.empty(x.shape), shapes), experiment.optimizer)
    inputs = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((1, *x.shape), jax.dtypes.canonicalize_dtype(x.dtype)),
        (state, Scalars.of(experiment), images, targets),
    )
    step = parallel.Devices.sharing(1).map(partial(train_step, model, experiment.optimizer))
    after, report = jax.eval_shape(step, *inputs)
    assert after.trainable.keys() == state.trainable.keys() and "loss_class" in report.values
