"""Convolution with PyTorch's padding, and a weight gradient that is fast on CPUs."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxdet.layers.features import FeatureMap

Maps = Float[Array, "batch height width channels"]
Kernel = Float[Array, "size size inputs outputs"]
Activation = Callable[[Maps], Maps] | None


class ConvNorm(nn.Module):
    """A square convolution of odd size, a norm and an activation."""

    features: int
    size: int
    stride: int
    norm: nn.Module
    activation: Activation = nn.relu

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        shape = (self.size, self.size, x.values.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        y = self.norm(convolve(x.masked if self.size > 1 else x.values, kernel, self.stride))
        return x.with_values(self.activation(y) if self.activation else y, self.stride)


def convolve(x: Maps, kernel: Kernel, stride: int) -> Maps:
    """Pads both sides equally. Flax's SAME does not at stride 2, which shifts ported weights."""
    if kernel.shape[0] == 1:
        x = x[:, ::stride, ::stride]
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:-1], -1)
    return _convolve(x, kernel, stride)


def _native(x: Maps, kernel: Kernel, stride: int) -> Maps:
    padding = [(kernel.shape[0] // 2,) * 2] * 2
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout)


def _forward(x: Maps, kernel: Kernel, stride: int) -> tuple[Maps, tuple[Maps, Kernel]]:
    return _native(x, kernel, stride), (x, kernel)


def _backward(stride: int, inputs: tuple[Maps, Kernel], gradient: Maps) -> tuple[Maps, Kernel]:
    x, kernel = inputs
    by_x, by_kernel = jax.vjp(partial(_native, stride=stride), x, kernel)[1](gradient)

    def from_patches() -> Kernel:
        patches = _patches(x, kernel.shape[0], stride)
        return (patches.T @ gradient.reshape(len(patches), -1)).reshape(kernel.shape)

    return by_x, lax.platform_dependent(cpu=from_patches, default=lambda: by_kernel)


_convolve = jax.custom_vjp(_native, nondiff_argnums=(2,))
_convolve.defvjp(_forward, _backward)


def _patches(x: Maps, size: int, stride: int) -> Float[Array, "positions size*size*channels"]:
    _, height, width, channels = x.shape
    margin = (size // 2, size // 2)
    x = jnp.pad(x, ((0, 0), margin, margin, (0, 0)))
    taps = [
        x[:, row : row + height : stride, column : column + width : stride]
        for row in range(size)
        for column in range(size)
    ]
    return jnp.concatenate(taps, axis=-1).reshape(-1, size * size * channels)
