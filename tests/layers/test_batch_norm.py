from functools import partial

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jaxdet import backbones, config, parallel, weights
from jaxdet.layers.features import FeatureMap
from tests.helpers import assert_trees_close, first_devices, random_batch, tiny_fcos

SIZES = np.array([[4, 6], [2, 3], [4, 1], [1, 1]])


def test_statistics_and_gradients_are_those_of_all_devices_unpadded_cells():
    rng, devices, norm = np.random.default_rng(0), first_devices(2), backbones.BatchNorm(0.25)
    values, weighting = rng.normal(3, 2, (2, 4, 4, 6, 5)).astype(np.float32)
    valid = np.asarray(FeatureMap(values, SIZES, 1).valid)
    variables = norm.init(jax.random.key(0), FeatureMap(values, SIZES, 1))

    def ours(values, sizes, weighting):
        y, changed = norm.apply(variables, FeatureMap(values, sizes, 1), mutable="batch_stats")
        return (y.masked * weighting).sum(), (y.values, changed["batch_stats"])

    def flax(cells):
        y, _ = nn.BatchNorm(False, epsilon=1e-5).init_with_output(jax.random.key(0), cells)
        return (y * weighting[valid]).sum(), y

    gradient, (outputs, statistics) = devices.map(jax.grad(ours, has_aux=True))(
        *devices.split((values, SIZES, weighting))
    )
    expected = jax.jit(jax.grad(flax, has_aux=True))(values[valid])
    assert_trees_close(
        tuple(parallel.join(x)[valid] for x in (gradient, outputs)), expected, atol=1e-5
    )
    running = {
        "mean": values[valid].mean(0) / 4,
        "variance": 0.75 + values[valid].var(0, ddof=1) / 4,
    }
    assert_trees_close(statistics, devices.repeat(running), rtol=1e-5)


def test_a_frozen_resnets_weights_start_one_that_trains_its_norms():
    frozen = tiny_fcos(backbone=backbones.ResNet((1, 1), (4, 8), False))
    trained = config.override(frozen, config.parse_overrides(["backbone.norm=BatchNorm"]))
    images, rng = random_batch([0])[0], np.random.default_rng(0)
    shapes = jax.eval_shape(partial(frozen.init, method="detect"), jax.random.key(0), images)
    before = jax.tree.map(lambda x: rng.uniform(0.1, 1, x.shape).astype(x.dtype), shapes)
    pretrained = weights.Pretrained("frozen", flatten_dict(before, sep="/"))
    after = weights.initial_variables(trained, (), pretrained, 0)
    assert after.keys() == {"params", "batch_stats"}

    def features(model, variables):
        return model.apply(variables, method=lambda m: m.backbone(images)[-1].values)

    pair = jax.jit(lambda: (features(frozen, before), features(trained, after)))()
    np.testing.assert_allclose(*pair, rtol=1e-4)
    assert config.rebuild(config.describe(trained)) == trained
