from functools import partial

import jax
import numpy as np
import pytest

from jaxdet import ops
from tests.helpers import assert_trees_close
from tests.ops.deformable_reference import plain_gather

pytestmark = pytest.mark.usefixtures("optimised")

SHAPES = ((5, 7), (3, 4), (1, 2))


def random_inputs(shapes=SHAPES, batch=2, queries=6, heads=3, depth=5, points=2):
    rng, shape = np.random.default_rng(0), (batch, queries, heads, len(shapes), points)
    value = rng.standard_normal((batch, sum(h * w for h, w in shapes), heads, depth), np.float32)
    locations = rng.uniform(-0.4, 1.4, (*shape, 2)).astype(np.float32)
    return value, locations, rng.standard_normal(shape, np.float32)


def both_passes(attend, shapes, *inputs):
    output, pull_back = jax.vjp(lambda value, *rest: attend(value, shapes, *rest), *inputs)
    return output, *pull_back(output[::-1] + 1)


def assert_as_reference(shapes, inputs):
    ours, reference = (
        jax.jit(partial(both_passes, attend, shapes))(*inputs)
        for attend in (ops.deformable_attention, plain_gather)
    )
    for found, expected in zip(ours, reference, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("shapes", "sizes"),
    [
        (SHAPES, {}),
        (((4, 1), (1, 1)), {"points": 3}),
        (((6, 9),), {"batch": 1, "queries": 4, "heads": 1, "depth": 1, "points": 9}),
        (((16, 12), (8, 6), (4, 3), (2, 2)), {"queries": 300, "depth": 256, "points": 4}),
    ],
)
def test_values_and_gradients_agree_with_autodiff(shapes, sizes, platform_path):
    assert_as_reference(shapes, random_inputs(shapes, **sizes))


def test_samples_at_the_very_centres_of_cells_still_learn_where_to_move():
    """A new model samples exactly there."""
    shapes = ((4, 8),)
    value, locations, weights = random_inputs(shapes)
    centres = (np.floor(locations * [8, 4]) + 0.5) / [8, 4]
    assert_as_reference(shapes, (value, centres.astype(np.float32), weights))


def test_a_worked_example():
    value = np.array([1.0, 2, 3, 4], np.float32).reshape(1, 4, 1, 1)
    places = {
        (0.25, 0.25): 1,
        (0.75, 0.25): 2,
        (0.5, 0.5): 2.5,
        (1, 0.75): 2,
        (0, 0): 0.25,
        (9e9, 0.5): 0,
    }
    locations = np.array(list(places), np.float32).reshape(1, -1, 1, 1, 1, 2)
    found = ops.deformable_attention(value, [[2, 2]], locations, np.ones(locations.shape[:-1]))
    assert found.ravel().tolist() == list(places.values())


def test_vmap_equals_a_larger_batch():
    inputs, passes = random_inputs(batch=4), partial(both_passes, ops.deformable_attention, SHAPES)
    one_by_one = [passes(*(x[index : index + 1] for x in inputs)) for index in range(4)]
    mapped = jax.vmap(passes)(*(x[:, None] for x in inputs))
    assert_trees_close(mapped, jax.tree.map(lambda *x: np.stack(x), *one_by_one), atol=1e-4)


def test_bfloat16_values_are_sampled_at_float32_places():
    value = (np.arange(1333) == 1200).astype(jax.numpy.bfloat16).reshape(1, -1, 1, 1)
    locations = np.array([1200.75 / 1333, 0.5], np.float32).reshape(1, 1, 1, 1, 1, 2)
    found = ops.deformable_attention(value, ((1, 1333),), locations, np.ones((1,) * 5))
    assert (found.dtype, float(found[0, 0, 0])) == (value.dtype, 0.75)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="on a GPU, XLA fuses the plain gather")
def test_working_memory_is_under_a_quarter_of_a_plain_gathers():
    shapes = ((24, 32), (12, 16), (6, 8), (3, 4))
    inputs = random_inputs(shapes, queries=1020, heads=8, depth=32, points=4)
    ours, plain = (
        jax.jit(partial(both_passes, attend, shapes)).lower(*inputs).compile().memory_analysis()
        for attend in (ops.deformable_attention, plain_gather)
    )
    assert ours.temp_size_in_bytes < plain.temp_size_in_bytes / 4


def test_shapes_that_disagree_are_refused():
    value, locations, weights = random_inputs()
    with pytest.raises(ValueError, match=r"\(2, 49, 3, 5\).*for levels"):
        ops.deformable_attention(value, ((5, 7), (3, 4), (2, 2)), locations, weights)
    assert ops.deformable_attention(value, SHAPES, locations[:, :0], weights[:, :0]).shape == (
        2,
        0,
        15,
    )
