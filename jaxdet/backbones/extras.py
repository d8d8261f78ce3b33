"""The layers that SSD adds to a backbone."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxdet.backbones.necks import Neck
from jaxdet.config import part
from jaxdet.layers.blocks import conv_relu
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.pooling import local_max

_INITIAL_LENGTH, _DILATION = 20.0, 6
_UNPADDED_STRIDES = (100, 300)  # 3 cells and then 1, across 300 pixels


@part
class Extras(Neck):
    """SSD's plan for any backbone: its stages as they are, and more below them. None are mixed."""

    extra: int = 2

    @nn.compact
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        levels = self.last(stages)
        for index in range(self.extra):
            levels.append(_bottleneck(width, 2, index, levels[-1]))
        return levels


@part
class VggExtras(Neck):
    """SSD300's six levels, for an image of 300 pixels: VGG's fourth stage, normalised; its fifth,
    through a dilated convolution; two levels by striding; and two by leaving out the padding.
    """

    stages: int = 2

    @nn.compact
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        *finer, x = self.last(stages)
        levels = [self._normalised(y, f"length{index}") for index, y in enumerate(finer)]
        x = conv_relu(4 * width, 1, 1, "dilated", _dilated_windows(local_max(x, 3)))
        levels.append(conv_relu(4 * width, 1, 1, "mixing", x))
        for index, features in enumerate((2 * width, width)):
            levels.append(_bottleneck(features, 2, index, levels[-1]))
        image = stages[0]
        for index, stride in enumerate(_UNPADDED_STRIDES, 2):
            # Without padding, a convolution gives what it gives with it, one cell further on.
            rows, columns = (math.ceil(n * image.stride / stride) for n in image.values.shape[1:3])
            x = levels[-1].map(lambda values: jnp.pad(values, ((0, 0), (0, 1), (0, 1), (0, 0))))
            values = _bottleneck(width, 1, index, x).values[:, 1 : rows + 1, 1 : columns + 1]
            levels.append(FeatureMap(values, -(-image.sizes * image.stride // stride), stride))
        return levels

    @nn.nowrap
    def _normalised(self, x: FeatureMap, name: str) -> FeatureMap:
        length = self.param(name, nn.initializers.constant(_INITIAL_LENGTH), x.values.shape[-1:])
        values = x.values.astype(float)
        squares = (values**2).sum(-1, keepdims=True)
        return x.with_values(values * length * jax.lax.rsqrt(squares + 1e-12))


def _dilated_windows(x: FeatureMap) -> FeatureMap:
    """The nine cells that a dilated 3x3 kernel reads, with their channels side by side."""
    (_, height, width, _), margin = x.values.shape, (_DILATION, _DILATION)
    padded, starts = jnp.pad(x.masked, ((0, 0), margin, margin, (0, 0))), range(3)
    windows = [
        padded[:, row * _DILATION :, column * _DILATION :][:, :height, :width]
        for row in starts
        for column in starts
    ]
    return x.with_values(jnp.concatenate(windows, axis=-1))


def _bottleneck(features: int, stride: int, index: int, x: FeatureMap) -> FeatureMap:
    x = conv_relu(max(1, features // 2), 1, 1, f"extra{index}_0", x)
    return conv_relu(features, 3, stride, f"extra{index}_1", x)
