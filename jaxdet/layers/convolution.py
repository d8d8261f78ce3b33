"""Convolution with PyTorch's padding, in the form that is fastest on each platform."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxdet.layers import winograd
from jaxdet.layers.features import FeatureMap

Maps = Float[Array, "batch height width channels"]
Kernel = Float[Array, "size size inputs outputs"]
Activation = Callable[[Maps], Maps] | None


class Conv(nn.Module):
    """A square convolution of odd size, with a bias."""

    features: int
    size: int
    stride: int = 1
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_uniform()
    initial_bias: float = 0.0

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        bias = self.param("bias", nn.initializers.constant(self.initial_bias), (self.features,))
        return x.with_values(_apply_kernel(self, self.kernel_init, x) + bias, self.stride)


class ConvNorm(nn.Module):
    """A square convolution of odd size, a norm and an activation."""

    features: int
    size: int
    stride: int
    norm: nn.Module
    activation: Activation = nn.relu

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        y = self.norm(_apply_kernel(self, nn.initializers.he_uniform(), x))
        return x.with_values(self.activation(y) if self.activation else y, self.stride)


def _apply_kernel(layer: Conv | ConvNorm, init: nn.initializers.Initializer, x: FeatureMap) -> Maps:
    kernel = layer.param(
        "kernel", init, (layer.size, layer.size, x.values.shape[-1], layer.features)
    )
    return convolve(x.masked if layer.size > 1 else x.values, kernel, layer.stride)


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


@partial(jax.jit, static_argnums=2)  # so that layers of one shape are traced once
def _forward(x: Maps, kernel: Kernel, stride: int) -> Maps:
    native = partial(_native, stride=stride)
    on_cpu = winograd.convolve if winograd.pays_off(x, kernel, stride) else native
    return lax.platform_dependent(x, kernel, cpu=on_cpu, default=native)


@partial(jax.jit, static_argnums=0)
def _backward(stride: int, inputs: tuple[Maps, Kernel], gradient: Maps) -> tuple[Maps, Kernel]:
    def native(x: Maps, kernel: Kernel, gradient: Maps) -> tuple[Maps, Kernel]:
        return jax.vjp(partial(_native, stride=stride), x, kernel)[1](gradient)

    def with_patches(x: Maps, kernel: Kernel, gradient: Maps) -> tuple[Maps, Kernel]:
        patches = _patches(x, len(kernel), stride)
        by_kernel = patches.T @ gradient.reshape(len(patches), -1)
        return native(x, kernel, gradient)[0], by_kernel.reshape(kernel.shape)

    on_cpu = winograd.gradients if winograd.pays_off(*inputs, stride) else with_patches
    return lax.platform_dependent(*inputs, gradient, cpu=on_cpu, default=native)


_convolve = jax.custom_vjp(_forward, nondiff_argnums=(2,))
_convolve.defvjp(lambda x, kernel, stride: (_forward(x, kernel, stride), (x, kernel)), _backward)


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
