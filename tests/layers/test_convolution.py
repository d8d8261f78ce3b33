import jax
import numpy as np
import pytest

from jaxdet.layers.convolving import FewOutputs, Patches, convolve, cpu_method
from jaxdet.layers.winograd import LARGE_TILES, SMALL_TILES

pytestmark = pytest.mark.usefixtures("optimised")

PYRAMID = [(17, 22), (9, 11), (1, 2)]


def xla_convolution(maps, kernel, stride):
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return [
        jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)
        for x in maps
    ]


def check(shapes, size, stride, inputs, outputs):
    rng = np.random.default_rng(0)
    maps = [rng.standard_normal((2, *shape, inputs), np.float32) for shape in shapes]
    kernel = rng.standard_normal((size, size, inputs, outputs), np.float32)

    @jax.jit(static_argnums=0)
    def results(function, maps, kernel):
        ys, pull_back = jax.vjp(lambda *arrays: function(*arrays, stride), maps, kernel)
        return jax.tree.leaves((ys, pull_back([y[::-1] for y in ys])))

    for ours, theirs in zip(
        results(convolve, maps, kernel), results(xla_convolution, maps, kernel), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=3e-5 * np.abs(theirs).max())
    return cpu_method(maps, kernel, stride)


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2), (7, 2)])
def test_values_and_gradients_agree_with_xlas(size, stride):
    assert check(PYRAMID[1:], size, stride, 3, 5) == Patches(stride)


@pytest.mark.parametrize(
    ("shapes", "size", "channels", "method"),
    [
        (PYRAMID, 3, (192, 194), LARGE_TILES),
        (PYRAMID[1:], 3, (320, 322), SMALL_TILES),
        (PYRAMID, 3, (32, 5), FewOutputs(1)),
        (PYRAMID, 5, (8, 1), FewOutputs(1)),
    ],
)
def test_each_faster_method_agrees_too(shapes, size, channels, method):
    chosen = check(shapes, size, 1, *channels)
    assert chosen is method or chosen == method


def test_other_platforms_agree(platform_path):
    check(PYRAMID[1:], 3, 1, 8, 2)
