"""Square convolution layers of odd size, which read zeros beyond the image."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxdet.layers.convolving import Kernel, Maps, convolve
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import BatchNorm
from jaxdet.precision import lowered

Activation = Callable[[Maps], Maps] | None


class Conv(nn.Module):
    """A convolution with a bias, for one map or `shared` by a pyramid's levels."""

    features: int
    size: int
    stride: int = 1
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_uniform()
    initial_bias: ArrayLike = 0.0

    def __call__(self, x: FeatureMap) -> FeatureMap:
        return self.shared([x])[0]

    @nn.compact
    def shared(self, levels: list[FeatureMap]) -> list[FeatureMap]:
        bias = self.param("bias", nn.initializers.constant(self.initial_bias), (self.features,))
        return [
            y.with_values(y.values + bias) for y in _apply_kernel(self, self.kernel_init, levels)
        ]


class ConvNorm(nn.Module):
    """A convolution, a norm and an activation."""

    features: int
    size: int
    stride: int
    norm: nn.Module
    activation: Activation = nn.relu

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        y = _apply_kernel(self, nn.initializers.he_uniform(), [x])[0]
        y = self.norm(y) if isinstance(self.norm, BatchNorm) else y.map(self.norm)
        return (y.map(self.activation) if self.activation else y).map(lowered)

    def folded(self) -> tuple[Kernel, Float[Array, " features"]]:
        """The kernel and the bias that do the work of both, while a BatchNorm does not train."""
        levels = jnp.tile(jnp.arange(2.0)[:, None], (1, 1, 1, self.features))
        at_zero, at_one = self.norm(FeatureMap(levels, jnp.array([[1, 2]]), 1)).values[0, 0]
        return self.get_variable("params", "kernel") * (at_one - at_zero), at_zero


def _apply_kernel(
    layer: Conv | ConvNorm, init: nn.initializers.Initializer, levels: list[FeatureMap]
) -> list[FeatureMap]:
    shape = (layer.size, layer.size, levels[0].values.shape[-1], layer.features)
    kernel = lowered(layer.param("kernel", init, shape))
    inputs = [(x.masked if layer.size > 1 else x.values).astype(kernel.dtype) for x in levels]
    outputs = convolve(inputs, kernel, layer.stride)
    return [x.with_values(y, layer.stride) for x, y in zip(levels, outputs, strict=True)]
