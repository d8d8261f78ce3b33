import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from pycocotools import mask

from jaxdet import ops
from tests.helpers import random_boxes

pytestmark = pytest.mark.usefixtures("optimised")

MEASURES = (ops.iou, ops.giou, ops.diou, ops.ciou)
DEGENERATE = jnp.array(
    [
        [0, 0, 0, 0],
        [5, 5, 5, 5],
        [1, 2, 9, 2],
        [3, 1, 3, 8],
        [9, 9, 1, 1],
        [9, 1, 1, 9],
        [1, 1, 9, 9],
        [0, 0, 1e-20, 1e-20],
    ]
)


def test_conversions():
    box = jnp.array([10.0, 20, 50, 40])
    assert ops.xyxy_to_cxcywh(box).tolist() == [30, 30, 40, 20]
    assert ops.xyxy_to_xywh(box).tolist() == [10, 20, 40, 20]
    assert (ops.cxcywh_to_xyxy(ops.xyxy_to_cxcywh(box)) == box).all()
    assert (ops.xywh_to_xyxy(ops.xyxy_to_xywh(box)) == box).all()


def test_delta_coding():
    anchors = jnp.array([[0.0, 0, 32, 32], [100, 100, 228, 164]])
    boxes, stds = jnp.array([[4.0, 2, 40, 30], [90, 110, 250, 170]]), (0.1, 0.1, 0.2, 0.2)
    deltas = ops.encode_deltas(boxes, anchors, stds)
    np.testing.assert_allclose(
        deltas, [[1.875, 0, 0.589, -0.668], [0.469, 1.25, 1.116, -0.323]], atol=1e-3
    )
    np.testing.assert_allclose(ops.decode_deltas(deltas, anchors, stds), boxes, atol=1e-4)
    assert jnp.isfinite(ops.decode_deltas(jnp.full(4, 1e3), anchors)).all()


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ((20, 20, 60, 60), (0.391, 0.311, 0.351, 0.351)),
        ((60, 10, 100, 50), (0, -0.111, -0.258, -0.258)),
        ((200, 10, 240, 50), (0, -0.652, -0.662, -0.662)),
        # By hand: v = (2/pi)^2 (atan 1 - atan 2)^2 = 0.04196, and CIoU = DIoU - v^2 / (0.5 + v).
        ((10, 10, 50, 30), (0.5, 0.5, 0.46875, 0.4655)),
        ((20, 10, 60, 50), ((40 - 10) / (40 + 10), 0.6, 0.5756, 0.5756)),
    ],
)
def test_overlap_measures(box, expected):
    found = [measure(jnp.array([10.0, 10, 50, 50]), jnp.array(box, float)) for measure in MEASURES]
    np.testing.assert_allclose(found, expected, atol=6e-4)


def test_pairwise_iou_agrees_with_pycocotools():
    rng = np.random.default_rng(0)
    a, b = random_boxes(rng, (2, 9)), random_boxes(rng, (2, 5))
    expected = mask.iou(ops.xyxy_to_xywh(a[1]).tolist(), ops.xyxy_to_xywh(b[1]).tolist(), [0] * 5)
    np.testing.assert_allclose(ops.pairwise(ops.iou, a, b)[1], expected, atol=1e-6)


@pytest.mark.parametrize("function", [*MEASURES, ops.encode_deltas])
def test_gradients_are_finite_on_degenerate_boxes(function):
    def total(a, b):
        return function(a[:, None], b[None]).sum()

    for result in jax.tree.leaves(jax.value_and_grad(total, (0, 1))(DEGENERATE, DEGENERATE)):
        assert jnp.isfinite(result).all()


def test_focal_loss():
    background = ops.focal_loss(jax.scipy.special.logit(jnp.array([0.01, 0.6])), 0)
    np.testing.assert_allclose(background, [7.5e-7, 0.247], rtol=6e-3)
    logits, targets = jnp.linspace(-8, 8, 20), jnp.arange(20) % 2
    expected = optax.sigmoid_focal_loss(logits, targets, alpha=0.4, gamma=1.5)
    np.testing.assert_allclose(ops.focal_loss(logits, targets, 0.4, 1.5), expected, atol=1e-6)
    extreme = jax.grad(lambda x: ops.focal_loss(x, 1, gamma=0.5).sum())(jnp.array([-1e4, 1e4]))
    assert jnp.isfinite(extreme).all()


def test_smooth_l1():
    errors = jnp.array([-3.0, 0.0, 1.0])
    assert ops.smooth_l1_loss(errors, 0, beta=2).tolist() == [2, 0, 0.25]
    assert ops.smooth_l1_loss(errors, 0, beta=0).tolist() == [3, 0, 1]
