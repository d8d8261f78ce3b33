"""ResNet v1.5, as in torchvision and timm: a bottleneck strides in its 3x3 convolution."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp

from jaxdet import portable
from jaxdet.backbones.base import Backbone
from jaxdet.config import optional, part
from jaxdet.layers.convolution import Activation, ConvNorm
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import BatchNorm, FrozenBatchNorm
from jaxdet.remat import recomputable
from jaxdet.structures import Images


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool
    conv: Callable[..., ConvNorm]

    @nn.compact
    @recomputable
    def __call__(self, x: FeatureMap) -> FeatureMap:
        if self.bottleneck:
            plan = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            plan = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for index, (features, size, stride) in enumerate(plan, 1):
            activation = nn.relu if index < len(plan) else None
            y = self.conv(features, size, stride, activation, name=f"conv{index}")(y)
        x = self.shortcut(x, features)
        return y.with_values(nn.relu(x.values + y.values))

    @nn.nowrap
    def shortcut(self, x: FeatureMap, features: int) -> FeatureMap:
        if self.stride == 1 and x.values.shape[-1] == features:
            return x
        return self.conv(features, 1, self.stride, None, name="shortcut")(x)


class PoolingBlock(Block):
    """The first of a stage in ResNet-D, whose shortcut skips no cell."""

    @nn.nowrap
    def shortcut(self, x: FeatureMap, features: int) -> FeatureMap:
        pooled = x.halved() if self.stride > 1 else x
        return self.conv(features, 1, 1, None, name="shortcut")(pooled)


@part
class ResNet(Backbone):
    """One feature map a stage, at strides 4, 8, 16 and 32. With no `norm`, BatchNorm is frozen."""

    depths: tuple[int, ...] = (3, 4, 6, 3)
    widths: tuple[int, ...] = (64, 128, 256, 512)
    bottleneck: bool = True
    norm: BatchNorm | None = optional()

    @nn.compact
    def __call__(self, images: Images) -> list[FeatureMap]:
        conv = partial(_conv, self.norm or FrozenBatchNorm(parent=None))
        x = self.enter(images, conv)
        x = _pooled(x)
        stages = []
        for stage, (depth, width) in enumerate(zip(self.depths, self.widths, strict=True), 1):
            for index in range(depth):
                stride = 2 if stage > 1 and index == 0 else 1
                block = Block if index else self.first_block()
                x = block(width, stride, self.bottleneck, conv, name=f"stage{stage}_{index}")(x)
            stages.append(x)
        return stages

    @property
    def published_weights(self) -> str | None:
        layout = type(self)(self.depths, self.widths, self.bottleneck, parent=None)
        return next((name for name, make in _PUBLISHED.items() if make() == layout), None)

    @nn.nowrap
    def enter(self, images: Images, conv: Callable[..., ConvNorm]) -> FeatureMap:
        return conv(self.widths[0], 7, 2, nn.relu, name="stem")(FeatureMap.of(images))

    @nn.nowrap
    def first_block(self) -> type[Block]:
        return Block


class DeepStem(nn.Module):
    width: int
    conv: Callable[..., ConvNorm]

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        plan = [(self.width // 2, 2), (self.width // 2, 1), (self.width, 1)]
        for index, (features, stride) in enumerate(plan, 1):
            x = self.conv(features, 3, stride, nn.relu, name=f"conv{index}")(x)
        return x


@part
class ResNetD(ResNet):
    """RT-DETR's "vd" form, with a deep stem and pooling shortcuts. It reads pixels from 0 to 1."""

    @nn.nowrap
    def enter(self, images: Images, conv: Callable[..., ConvNorm]) -> FeatureMap:
        pixels = FeatureMap(images.pixels / 255, images.sizes, 1)
        return DeepStem(self.widths[0], conv, name="stem")(pixels)

    @nn.nowrap
    def first_block(self) -> type[Block]:
        return PoolingBlock


def _pooled(x: FeatureMap) -> FeatureMap:
    """After a ReLU, so a border of zeros wins no window."""
    pool = partial(nn.max_pool, window_shape=(3, 3), strides=(2, 2))
    if portable.plain.value:  # the ONNX converter drops a pool's explicit padding
        return x.with_values(pool(jnp.pad(x.masked, ((0, 0), (1, 1), (1, 1), (0, 0)))), stride=2)
    return x.with_values(pool(x.masked, padding=((1, 1), (1, 1))), stride=2)


def _conv(
    norm: nn.Module, features: int, size: int, stride: int, activation: Activation, name: str
) -> ConvNorm:
    return ConvNorm(
        features, size, stride, norm.copy(parent=None, name=None), activation, name=name
    )


@part
def resnet18() -> ResNet:
    return ResNet(depths=(2, 2, 2, 2), bottleneck=False)


@part
def resnet34() -> ResNet:
    return ResNet(bottleneck=False)


@part
def resnet50() -> ResNet:
    return ResNet()


@part
def resnet101() -> ResNet:
    return ResNet(depths=(3, 4, 23, 3))


_PUBLISHED = {
    f"timm/{make.__name__}.tv_in1k": make for make in (resnet18, resnet34, resnet50, resnet101)
}
