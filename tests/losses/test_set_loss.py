import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdet import config, losses, matching, ops
from jaxdet.errors import UserError
from jaxdet.losses import SetLoss, Weighted
from jaxdet.matching import Predictions
from jaxdet.structures import Targets
from tests.helpers import assert_trees_close, random_batch, random_boxes

pytestmark = pytest.mark.usefixtures("optimised")

FOCAL = SetLoss(
    costs=(matching.FocalCost(), matching.L1Cost(), matching.OverlapCost()),
    losses=(losses.FocalLoss(), losses.L1Loss(), losses.OverlapLoss(measure=ops.ciou)),
)
CRITERIA = pytest.mark.parametrize("criterion", [SetLoss(), FOCAL], ids=["softmax", "focal"])


def inputs(criterion, counts, queries=10):
    rng, shape = np.random.default_rng(1), (3, len(counts), queries)
    images, targets = random_batch(counts)
    logits = rng.standard_normal((*shape, 4), np.float32)
    background = logits[..., 3:] if criterion.needs_background else None
    return (
        Predictions(random_boxes(rng, shape, 32), logits[..., :3], background),
        targets,
        images.sizes,
    )


def value_and_gradient(criterion, layers, targets, sizes):
    return jax.jit(jax.value_and_grad(lambda x: criterion(x, targets, sizes).total))(layers)


@CRITERIA
def test_empty_images_train_only_the_background(criterion):
    loss, gradient = value_and_gradient(criterion, *inputs(criterion, [0, 0]))
    assert 0 < loss < np.inf
    assert (gradient.boxes == 0).all() and (gradient.logits > 0).all()


@CRITERIA
def test_slot_order_and_the_content_of_empty_slots_change_nothing(criterion):
    layers, targets, sizes = inputs(criterion, [3, 6])
    poisoned = Targets(
        np.where(targets.valid[..., None], targets.boxes, np.nan),
        np.where(targets.valid, targets.labels, 99),
        targets.valid,
    )
    shuffled = jax.tree.map(lambda x: x[:, np.random.default_rng(0).permutation(16)], poisoned)
    expected = value_and_gradient(criterion, layers, targets, sizes)
    assert_trees_close(value_and_gradient(criterion, layers, shuffled, sizes), expected, atol=1e-5)


@CRITERIA
def test_compiling_changes_no_gradient(criterion):
    """Dividing by a size that is no power of two invites XLA to round the same value two ways."""
    layers, targets, _ = inputs(criterion, [9, 9])
    gradient = jax.grad(lambda x: criterion(x, targets, np.array([[21, 37]] * 2)).total)
    assert_trees_close(jax.jit(gradient)(layers), gradient(layers), atol=1e-6)


def test_focal_loss_by_hand():
    layers = Predictions(
        jnp.array([[[[0.0, 0, 10, 10], [50, 0, 100, 40]]]]), jnp.zeros((1, 1, 2, 1))
    )
    targets = Targets(jnp.array([[[50.0, 0, 100, 50]]]), jnp.array([[0]]), jnp.array([[True]]))
    values = FOCAL(layers, targets, jnp.array([[50, 100]])).values
    assert values["loss_class"] == pytest.approx(2 * (0.25 + 0.75) * 0.5**2 * np.log(2))
    assert values["loss_l1"] == pytest.approx(5 * (5 / 50 + 10 / 50))
    assert values["matched_iou"] == pytest.approx(0.8)


def test_layers_are_matched_apart_in_one_call_and_summed():
    layers, targets, sizes = inputs(SetLoss(), [3, 6])
    calls = []

    def matcher(cost, valid):
        calls.append(cost.shape)
        return matching.hungarian(cost, valid)

    each = [
        SetLoss(auxiliary=False)(layers.layer(slice(i + 1)), targets, sizes).total for i in range(3)
    ]
    assert SetLoss(matcher)(layers, targets, sizes).total == pytest.approx(
        float(sum(each)), rel=1e-5
    )
    assert calls == [(3, 2, 16, 10)]


def test_more_objects_than_queries():
    layers, targets, sizes = inputs(SetLoss(), [5], queries=3)
    result = SetLoss()(layers, targets, sizes)
    assert result.ok and np.isfinite(result.total) and result.terms["l1"].normaliser == 3


def test_queries_on_the_padding_are_never_matched():
    layers, targets, sizes = inputs(FOCAL, [2, 9])
    layers = layers._replace(valid=np.broadcast_to(np.arange(10) % 2 == 0, (3, 2, 10)))
    query = FOCAL.match(layers, targets, sizes).query
    assert (query[query >= 0] % 2 == 0).all()
    assert (query >= 0).sum(-1).tolist() == [[2, 5]] * 3


@CRITERIA
def test_a_non_finite_cost_is_flagged(criterion):
    layers, targets, sizes = inputs(criterion, [3, 6])
    layers.logits[1, 0, 4] = np.nan
    assert not criterion(layers, targets, sizes).ok


def test_no_gradient_flows_through_a_cost():
    def wild_gradient(predictions, targets):
        return jnp.sqrt(0 * predictions.boxes[None, :, 0])

    arguments = inputs(SetLoss(), [3, 6])
    with_term = SetLoss(costs=(*SetLoss().costs, wild_gradient))
    assert_trees_close(
        value_and_gradient(with_term, *arguments), value_and_gradient(SetLoss(), *arguments)
    )


def test_plain_functions_serve_as_terms():
    def last_queries_first(predictions, targets):
        return -jnp.outer(jnp.arange(16, 0, -1), jnp.arange(10.0))

    def objects(predictions, assigned):
        return assigned.valid.sum() * 1.0, assigned.valid.sum()

    criterion = SetLoss(costs=(last_queries_first,), losses=(Weighted(objects, 7),))
    arguments = inputs(criterion, [3])
    assert criterion.match(*arguments).query[0, 0, :3].tolist() == [9, 8, 7]
    assert criterion(*arguments).values["loss_objects"] == 7 * 3


def test_the_focal_cost_obeys_its_settings():
    layers, targets, _ = inputs(FOCAL, [3])
    one = jax.tree.map(lambda x: x[0], (layers.layer(0), targets))
    p = 1 / (1 + np.exp(-one[0].logits.T[one[1].labels]))
    for alpha in (0.25, 0.9):
        cost = config.override(FOCAL, {"costs.class.alpha": alpha}).costs[0](*one)
        expected = -alpha * (1 - p) ** 2 * np.log(p) + (1 - alpha) * p**2 * np.log(1 - p)
        np.testing.assert_allclose(cost, expected, atol=1e-5)


def test_two_terms_of_one_name_are_refused():
    with pytest.raises(UserError, match="own name"):
        SetLoss(losses=(losses.FocalLoss(), losses.CrossEntropyLoss()))
