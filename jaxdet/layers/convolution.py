"""Square convolution layers of odd size, which read zeros beyond the image."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxdet import portable
from jaxdet.config import require
from jaxdet.layers.convolving import Kernel, Maps, convolve
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import BatchNorm, FrozenBatchNorm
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
        widths = [x.values.shape[-1] for x in levels]
        require(len(set(widths)) == 1, f"This head needs a neck of one width, not of {widths}.")
        bias = self.param("bias", nn.initializers.constant(self.initial_bias), (self.features,))
        outputs = _apply(_kernel(self, self.kernel_init, levels[0]), self.stride, levels)
        return [y.with_values(y.values + bias) for y in outputs]

    def at(self, windows: Float[Array, "... size size inputs"]) -> Float[Array, "... features"]:
        """The output at the middle of each window, once the layer has been called."""
        params = self.variables["params"]
        kernel, bias = lowered(params["kernel"]).reshape(-1, self.features), params["bias"]
        rows = lowered(windows).reshape(-1, len(kernel))
        return (rows @ kernel + bias).reshape(*windows.shape[:-3], -1)


class ConvNorm(nn.Module):
    """A convolution, a norm and an activation."""

    features: int
    size: int
    stride: int
    norm: nn.Module
    activation: Activation = nn.relu

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        kernel = _kernel(self, nn.initializers.he_uniform(), x)
        if portable.folding.value and isinstance(self.norm, BatchNorm | FrozenBatchNorm):
            kernel, bias = self.folded()
            y = _apply(kernel, self.stride, [x])[0].map(lambda values: values + bias)
        else:
            y = self._normed(_apply(kernel, self.stride, [x])[0])
        return (y.map(self.activation) if self.activation else y).map(lowered)

    def folded(self) -> tuple[Kernel, Float[Array, " features"]]:
        """The kernel and the bias that do the work of both, while a BatchNorm does not train."""
        levels = jnp.tile(jnp.arange(2.0)[:, None], (1, 1, 1, self.features))
        at_zero, at_one = self._normed(FeatureMap(levels, jnp.array([[1, 2]]), 1)).values[0, 0]
        return self.get_variable("params", "kernel") * (at_one - at_zero), at_zero

    @nn.nowrap
    def _normed(self, x: FeatureMap) -> FeatureMap:
        return self.norm(x) if isinstance(self.norm, BatchNorm) else x.map(self.norm)


def _kernel(layer: Conv | ConvNorm, init: nn.initializers.Initializer, x: FeatureMap) -> Kernel:
    return layer.param("kernel", init, (layer.size, layer.size, x.values.shape[-1], layer.features))


def _apply(kernel: Kernel, stride: int, levels: list[FeatureMap]) -> list[FeatureMap]:
    kernel = lowered(kernel)
    inputs = [(x.masked if len(kernel) > 1 else x.values).astype(kernel.dtype) for x in levels]
    outputs = convolve(inputs, kernel, stride)
    return [x.with_values(y, stride) for x, y in zip(levels, outputs, strict=True)]
