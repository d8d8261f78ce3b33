"""Norms, with PyTorch's epsilon."""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import parallel
from jaxdet.config import part, require
from jaxdet.layers.features import FeatureMap
from jaxdet.structures import FROZEN, STATISTICS

EPSILON = 1e-5
_GROUPS = 32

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
class BatchNorm(nn.Module):
    """In training, over the unpadded images of all devices. `momentum` is the batch's share.

    Where its parameters are frozen, its running statistics are too.
    """

    momentum: float = 0.1

    def __post_init__(self) -> None:
        require(0 < self.momentum <= 1, f"momentum is a share up to 1, not {self.momentum}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        channels = x.values.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, channels)
        bias = self.param("bias", nn.initializers.zeros, channels)
        running_mean = self.variable(STATISTICS, "mean", jnp.zeros, channels)
        running_variance = self.variable(STATISTICS, "variance", jnp.ones, channels)
        mean, variance, values = running_mean.value, running_variance.value, x.values.astype(float)

        is_held = self.is_initializing() or self.has_variable(FROZEN, "scale")
        if self.is_mutable_collection(STATISTICS) and not is_held:
            count = parallel.total(x.sizes.prod(-1).sum(dtype=float))

            def over_batch(values: Float[Array, "batch h w c"]) -> Float[Array, " c"]:
                return parallel.total(x.with_values(values).masked.sum((0, 1, 2))) / count

            mean = over_batch(values)
            variance = over_batch((values - mean) ** 2)
            unbiased = variance * count / (count - 1).clip(min=1)
            running_mean.value += self.momentum * (mean - running_mean.value)
            running_variance.value += self.momentum * (unbiased - running_variance.value)
        return x.with_values((values - mean) * (scale * jax.lax.rsqrt(variance + EPSILON)) + bias)


@part
class ChannelNorm(nn.Module):
    """Normalises each position by itself, so neither batchmates nor padding can affect it."""

    @nn.compact
    def __call__(self, x: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        return LayerNorm(name="layer_norm")(x)


class GroupNorm(nn.Module):
    """Over the unpadded image, in 32 groups or as many of them as divide the channels."""

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        channels = x.values.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,))

        def group_mean(values: Float[Array, "batch h w c"]) -> Float[Array, "batch 1 1 c"]:
            means = x.with_values(values).masked.sum((1, 2)) / x.sizes.prod(-1, keepdims=True)
            groups = means.reshape(len(means), math.gcd(_GROUPS, channels), -1)
            return groups.mean(-1).repeat(groups.shape[-1], axis=-1)[:, None, None]

        centred = x.values - group_mean(x.values)
        gain = scale * jax.lax.rsqrt(group_mean(centred**2) + EPSILON)
        return x.with_values(centred * gain + bias)


@part
class Bias(nn.Module):
    """No normalisation, only a learned shift. Enough for a shallow network, and the fastest."""

    @nn.compact
    def __call__(self, x: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        return x + self.param("bias", nn.initializers.zeros, x.shape[-1:])
