"""Norms, with PyTorch's epsilon."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet.config import part

EPSILON = 1e-5

# The fast variance cancels badly, and passes its gradient through `jnp.maximum`: see ops.extrema.
LayerNorm = partial(nn.LayerNorm, epsilon=EPSILON, use_fast_variance=False)


@part
class FrozenBatchNorm(nn.Module):
    """A pretrained BatchNorm. Its statistics and affine map are constants, not parameters."""

    @nn.compact
    def __call__(self, x: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        def constant(name: str, initial: float) -> Array:
            return self.variable("constants", name, jnp.full, x.shape[-1], initial, x.dtype).value

        gain = constant("scale", 1) * jax.lax.rsqrt(constant("variance", 1) + EPSILON)
        return x * gain + (constant("bias", 0) - constant("mean", 0) * gain)


@part
class ChannelNorm(nn.Module):
    """Normalises each position by itself, so neither batchmates nor padding can affect it."""

    @nn.compact
    def __call__(self, x: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        return LayerNorm(name="layer_norm")(x)


@part
class Bias(nn.Module):
    """No normalisation, only a learned shift. Enough for a shallow network, and the fastest."""

    @nn.compact
    def __call__(self, x: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        return x + self.param("bias", nn.initializers.zeros, x.shape[-1:])
