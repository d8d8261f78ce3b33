"""Convolutional blocks that backbones, necks and heads share."""

import flax.linen as nn
import jax.numpy as jnp

from jaxdet.layers.convolution import Activation, Conv, ConvNorm
from jaxdet.layers.convolving import convolve
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import BatchNorm
from jaxdet.precision import lowered
from jaxdet.remat import recomputable
from jaxdet.structures import STATISTICS


def conv_bn(features: int, size: int, stride: int, activation: Activation, name: str) -> ConvNorm:
    return ConvNorm(features, size, stride, BatchNorm(parent=None), activation, name=name)


def conv_relu(features: int, size: int, stride: int, name: str, x: FeatureMap) -> FeatureMap:
    conv = Conv(features, size, stride, nn.initializers.he_uniform(), name=name)
    return conv(x).map(nn.relu).map(lowered)


class RepConv(nn.Module):
    """Trains as a 3x3 and a 1x1 convolution, each with a BatchNorm, and detects as one 3x3."""

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        wide, narrow = (conv_bn(x.values.shape[-1], n, 1, None, f"conv{n}") for n in (3, 1))
        if self.is_mutable_collection(STATISTICS):
            return x.with_values(nn.silu(wide(x).values + narrow(x).values))
        (kernel, bias), (centre, more_bias) = wide.folded(), narrow.folded()
        kernel = lowered(kernel + jnp.pad(centre, ((1, 1), (1, 1), (0, 0), (0, 0))))
        (y,) = convolve([x.masked.astype(kernel.dtype)], kernel, 1)
        return x.with_values(lowered(nn.silu(y + bias + more_bias)))


class CspBlock(nn.Module):
    """Half of the channels pass through `depth` residual units, and the rest go round (CSP).

    Every unit's output reaches the last convolution directly (ELAN).
    """

    features: int
    depth: int

    @nn.compact
    @recomputable
    def __call__(self, x: FeatureMap) -> FeatureMap:
        half = max(1, self.features // 2)
        parts = jnp.split(conv_bn(2 * half, 1, 1, nn.silu, "entry")(x).values, 2, axis=-1)
        for index in range(self.depth):
            y = RepConv(name=f"unit{index}_0")(x.with_values(parts[-1]))
            parts.append(parts[-1] + conv_bn(half, 3, 1, nn.silu, f"unit{index}_1")(y).values)
        joined = x.with_values(jnp.concatenate(parts, axis=-1))
        return conv_bn(self.features, 1, 1, nn.silu, "exit")(joined)
