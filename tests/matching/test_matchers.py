from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from jaxdet.matching import auction, greedy, hungarian

pytestmark = pytest.mark.usefixtures("optimised")

MATCHERS = pytest.mark.parametrize("matcher", [hungarian, auction, greedy])
SHAPES = [(1, 1), (6, 1), (5, 3), (12, 12), (30, 20), (24, 70)]
COSTS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "signed": lambda rng, shape: 10 * rng.standard_normal(shape),
    "few values": lambda rng, shape: rng.integers(3, size=shape),
    "all equal": lambda rng, shape: np.full(shape, 2.5),
    "equal rows": lambda rng, shape: np.broadcast_to(
        5 * rng.random((shape[0], 1, shape[2])), shape
    ),
    "equal columns": lambda rng, shape: np.broadcast_to(rng.random((*shape[:2], 1)), shape),
    "products": lambda rng, shape: (
        9 * rng.random((*shape[:2], 1)) * rng.random((shape[0], 1, shape[2]))
    ),
    "offset": lambda rng, shape: 1e4 + rng.random(shape),
    "walls": lambda rng, shape: np.where(rng.random(shape) < 0.6, 100, rng.random(shape)),
    "minute": lambda rng, shape: 1e-6 * rng.random(shape),
}


def problems(kind, targets, queries, count=40):
    rng = np.random.default_rng([targets, queries, list(COSTS).index(kind)])
    cost = COSTS[kind](rng, (count, targets, queries)).astype(np.float32)
    valid = rng.random((count, targets)) < np.linspace(0, 1.3, count)[:, None]
    return np.where(valid[..., None], cost, np.nan), valid


def excess_costs(match, cost, valid):
    """How far each answer is above SciPy's, after checking that it is an assignment at all."""
    assert match.ok.all()
    excess = []
    for query, own, real in zip(np.asarray(match.query), cost.astype(float), valid, strict=True):
        matched = query >= 0
        assert (query[~real] == -1).all()
        assert len(set(query[matched])) == matched.sum() == min(real.sum(), own.shape[1])
        excess.append(
            own[matched, query[matched]].sum() - own[real][linear_sum_assignment(own[real])].sum()
        )
    return np.array(excess)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", COSTS)
def test_against_scipy(kind, shape):
    cost, valid = problems(kind, *shape)
    rounding = 1e-6 * (np.nanmax(cost) - np.nanmin(cost))
    assert np.abs(excess_costs(hungarian(cost, valid), cost, valid)).max() <= rounding
    assert excess_costs(auction(cost, valid), cost, valid).max() < 0.01
    assert excess_costs(greedy(cost, valid), cost, valid).min() >= -rounding


@pytest.mark.parametrize("tolerance", [1.0, 1e-3])
def test_auction_keeps_other_bounds(tolerance):
    cost, valid = problems("products", 24, 70)
    assert excess_costs(auction(cost, valid, tolerance=tolerance), cost, valid).max() < tolerance


def test_auction_ends_on_costs_too_large_to_resolve():
    cost, valid = problems("products", 24, 70)
    cost *= 1e9
    assert excess_costs(auction(cost, valid), cost, valid).max() < 24e-6 * np.nanmax(cost)


def test_worked_example():
    cost, valid = np.array([[0.9, 1.0, 6.0], [0.8, 6.0, 3.0]]), np.ones(2, bool)
    assert hungarian(cost, valid).query.tolist() == auction(cost, valid).query.tolist() == [1, 0]
    assert greedy(cost, valid).query.tolist() == [0, 2]


@MATCHERS
def test_non_finite_costs_fail_only_their_own_problem(matcher):
    cost = np.tile(1 - np.eye(3, dtype=np.float32), (7, 1, 1))
    cost[0], cost[1], cost[2, 1, 2], cost[3, 0, 0], cost[4, 2, 0] = (
        np.nan,
        np.inf,
        -np.nan,
        -np.inf,
        np.inf,
    )
    cost[5, 0, :2] = -3e38, 3e38
    match = matcher(cost, np.ones((7, 3), bool))
    assert match.ok.tolist() == [False] * 6 + [True]
    assert match.query.tolist() == [[-1] * 3] * 6 + [[0, 1, 2]]


@MATCHERS
def test_transformations_change_nothing(matcher):
    cost, valid = problems("signed", 5, 7, count=12)
    expected = matcher(cost, valid).query.reshape(2, 6, 5)
    cost, valid = cost.reshape(2, 6, 5, 7), valid.reshape(2, 6, 5)
    on_two_cpus = jax.pmap(jax.vmap(matcher), devices=jax.devices("cpu"))
    for transformed in (matcher, jax.vmap(jax.vmap(matcher)), on_two_cpus):
        np.testing.assert_array_equal(transformed(cost, valid).query, expected)
    shared_mask = jax.vmap(partial(matcher, valid=valid[1, 0]), in_axes=1)
    np.testing.assert_array_equal(
        shared_mask(jnp.stack([cost[1, 0]] * 2, 1)).query[1], expected[1, 0]
    )


@pytest.mark.parametrize("platform_path", ["accelerator"], indirect=True)
@pytest.mark.parametrize("shape", [(12, 12), (30, 20)])
def test_the_accelerator_forms(shape, platform_path):
    for kind in COSTS:
        test_against_scipy(kind, shape)
    cost, valid = problems("uniform", *shape)
    cost[-3:, 1, 2] = np.nan, np.inf, -np.inf
    for matcher in (hungarian, auction, greedy):
        assert matcher(cost, valid).ok.tolist() == [True] * 37 + [False] * 3


@MATCHERS
def test_gradient_reaches_only_the_chosen_costs(matcher):
    def total(cost):
        return jnp.take_along_axis(cost, matcher(cost, jnp.ones(2, bool)).query[:, None], 1).sum()

    gradient = jax.grad(total)(jnp.array([[5.0, 1.0, 6.0], [0.8, 6.0, 3.0]]))
    assert gradient.tolist() == [[0, 1, 0], [1, 0, 0]]


@MATCHERS
def test_lowers_for_every_platform_without_a_callback(matcher):
    export = jax.export.export(matcher, platforms=("cpu", "cuda", "tpu"))
    assert "custom_call" not in export(*problems("uniform", 4, 6)).mlir_module()


@MATCHERS
@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_empty_dimensions(matcher, shape):
    match = matcher(np.zeros(shape), np.ones(shape[:2], bool))
    assert match.query.shape == shape[:2] and (match.query == -1).all() and match.ok.all()


@MATCHERS
def test_with_64_bit_mode_on(matcher):
    with jax.enable_x64():
        assert matcher(np.array([[2.0, 1], [0, 5]]), np.ones(2, bool)).query.tolist() == [1, 0]


def test_a_transposed_cost_is_refused():
    with pytest.raises(ValueError, match="targets, queries"):
        hungarian(np.zeros((5, 3)), np.ones(3, bool))
