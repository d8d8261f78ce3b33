"""ResNet v1.5, as in torchvision and timm: a bottleneck strides in its 3x3 convolution."""

import flax.linen as nn

from jaxdet.backbones.base import Backbone
from jaxdet.config import part
from jaxdet.layers.convolution import Activation, ConvNorm
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import FrozenBatchNorm
from jaxdet.structures import Images


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        if self.bottleneck:
            plan = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            plan = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for index, (features, size, stride) in enumerate(plan, 1):
            activation = nn.relu if index < len(plan) else None
            y = _conv(features, size, stride, activation, name=f"conv{index}")(y)
        if self.stride > 1 or x.values.shape[-1] != features:
            x = _conv(features, 1, self.stride, None, name="shortcut")(x)
        return y.with_values(nn.relu(x.values + y.values))


@part
class ResNet(Backbone):
    """One feature map a stage, at strides 4, 8, 16 and 32."""

    depths: tuple[int, ...] = (3, 4, 6, 3)
    widths: tuple[int, ...] = (64, 128, 256, 512)
    bottleneck: bool = True

    @nn.compact
    def __call__(self, images: Images) -> list[FeatureMap]:
        x = _conv(self.widths[0], 7, 2, nn.relu, name="stem")(FeatureMap.of(images))
        x = x.with_values(nn.max_pool(x.masked, (3, 3), (2, 2), ((1, 1), (1, 1))), stride=2)
        stages = []
        for stage, (depth, width) in enumerate(zip(self.depths, self.widths, strict=True), 1):
            for index in range(depth):
                stride = 2 if stage > 1 and index == 0 else 1
                x = Block(width, stride, self.bottleneck, name=f"stage{stage}_{index}")(x)
            stages.append(x)
        return stages


def _conv(features: int, size: int, stride: int, activation: Activation, name: str) -> ConvNorm:
    return ConvNorm(features, size, stride, FrozenBatchNorm(parent=None), activation, name=name)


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
