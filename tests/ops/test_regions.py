import jax
import numpy as np
import pytest

from jaxdet import ops
from tests.helpers import recorded
from tests.reference import probe, seeded_regions
from tests.weights.parity import assert_summary

POOLS = {
    "aligned": ops.roi_align,
    "shifted": lambda *given: ops.roi_align(*given, aligned=False),
    "adaptive": lambda *given: ops.roi_align(*given, samples=7, adaptive=True),
    "levels": lambda *given: ops.roi_align(*given, aligned=False),
    "pool": ops.roi_pool,
}


def pyramid_of(maps):
    """With bright padding."""
    padded = (jax.numpy.pad(x, ((0, 0), (0, 3), (0, 2), (0, 0)), constant_values=9) for x in maps)
    sizes = [np.array([x.shape[1:3]] * 2) for x in maps]
    return ops.Pyramid.of(list(zip(padded, sizes, (640 // x.shape[2] for x in maps), strict=True)))


@pytest.mark.parametrize("name", POOLS)
def test_pooling_and_its_gradient_match_torchvision(name):
    maps, boxes = seeded_regions()

    def along_the_probe(maps, boxes):
        pooled = POOLS[name](pyramid_of(maps), boxes).reshape(-1, 7, 7, 3)
        return (pooled * probe(name, pooled.shape)).sum(), pooled

    own = maps if name == "levels" else maps[2:3]
    gradients, pooled = jax.jit(jax.grad(along_the_probe, has_aux=True))(own, boxes)
    expected = recorded("regions")[name]
    assert_summary(name, pooled, expected["values"])
    assert_summary(name, np.concatenate([x.ravel() for x in gradients]), expected["gradient"])


def test_windows_read_zeros_beyond_the_image():
    maps = seeded_regions()[0][2:]
    cells = np.array([[0, 31 * 42 + 39, 35 * 42 + 22 + 5]] * 2)  # two corners, and the next level
    windows = jax.jit(lambda maps: pyramid_of(maps).around(cells))(maps)
    fine, coarse = (np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))) for x in maps)
    wanted = [fine[:, :3, :3], fine[:, -3:, -3:], coarse[:, 1:4, 5:8]]
    np.testing.assert_array_equal(windows, np.stack(wanted, axis=1))
