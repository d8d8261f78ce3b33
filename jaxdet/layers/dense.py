"""Fully connected layers."""

from collections.abc import Callable

import flax.linen as nn
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxdet.precision import product


def gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """PyTorch's, where Flax's default is an approximation."""
    return nn.gelu(x, approximate=False)


def quick_gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """CLIP's."""
    return x * nn.sigmoid(1.702 * x)


class Linear(nn.Module):
    """A dense layer as one two-dimensional matrix product, which is XLA's fastest on CPUs."""

    features: int
    kernel_init: nn.initializers.Initializer = nn.initializers.xavier_uniform()
    initial_bias: ArrayLike = 0.0

    @nn.compact
    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... features"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.constant(self.initial_bias), (self.features,))
        return (product(x.reshape(-1, x.shape[-1]), kernel) + bias).reshape(*x.shape[:-1], -1)


class Mlp(nn.Module):
    """Dense layers with an activation, and dropout, between them."""

    hidden: tuple[int, ...]
    features: int
    dropout: float = 0.0
    last_init: nn.initializers.Initializer = nn.initializers.xavier_uniform()
    last_bias: ArrayLike = 0.0
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    def __call__(
        self, x: Float[Array, "... inputs"], train: bool = False
    ) -> Float[Array, "... features"]:
        for index, width in enumerate(self.hidden):
            x = self.activation(Linear(width, name=f"layer{index}")(x))
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        last = f"layer{len(self.hidden)}"
        return Linear(self.features, self.last_init, self.last_bias, name=last)(x)
