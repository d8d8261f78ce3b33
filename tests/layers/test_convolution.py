import jax
import numpy as np
import pytest

from jaxdet.layers import winograd
from jaxdet.layers.convolution import convolve


def xla_convolution(x, kernel, stride):
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)


@pytest.mark.parametrize(
    ("size", "stride", "channels"),
    [(1, 1, 3), (1, 2, 3), (3, 1, 3), (3, 2, 3), (7, 2, 3), (3, 1, 192), (3, 2, 192)],
)
def test_values_and_gradients_agree_with_xlas(size, stride, channels):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 11, 17, channels), np.float32)
    kernel = rng.standard_normal((size, size, channels, channels + 2), np.float32)
    assert winograd.pays_off(x, kernel, stride) == ((stride, channels) == (1, 192))

    @jax.jit(static_argnums=0)
    def results(function, x, kernel):
        y, pull_back = jax.vjp(lambda *inputs: function(*inputs, stride), x, kernel)
        return y, *pull_back(y[::-1])

    for ours, theirs in zip(
        results(convolve, x, kernel), results(xla_convolution, x, kernel), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=3e-5 * np.abs(theirs).max())
