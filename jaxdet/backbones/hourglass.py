"""Stacked hourglasses (Newell et al., 2016)."""

import flax.linen as nn

from jaxdet.backbones.base import Backbone
from jaxdet.backbones.necks import enlarged
from jaxdet.backbones.resnet import Block
from jaxdet.config import part, require, require_positive
from jaxdet.layers.blocks import conv_bn
from jaxdet.layers.features import FeatureMap
from jaxdet.structures import Images


class Glass(nn.Module):
    """Halves the map once for each width after the first, and brings it back."""

    widths: tuple[int, ...]
    depths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        def blocks(y: FeatureMap, widths: list[int], name: str, stride: int = 1) -> FeatureMap:
            for index, width in enumerate(widths):
                y = Block(width, 1 if index else stride, False, conv_bn, name=f"{name}{index}")(y)
            return y

        (outer, inner, *deeper), depth = self.widths, self.depths[0]
        low = blocks(x, [inner] * depth, "down", stride=2)
        if deeper:
            low = Glass(self.widths[1:], self.depths[1:], name="inner")(low)
        else:
            low = blocks(low, [inner] * self.depths[1], "middle")
        low = blocks(low, [inner] * (depth - 1) + [outer], "up")
        return x.with_values(blocks(x, [outer] * depth, "skip").values + enlarged(low, x))


@part
class Hourglass(Backbone):
    """CornerNet's Hourglass-104. Each of its `stacks` gives a map at stride 4."""

    stacks: int = 2
    widths: tuple[int, ...] = (256, 256, 384, 384, 384, 512)
    depths: tuple[int, ...] = (2, 2, 2, 2, 2, 4)

    def __post_init__(self) -> None:
        require_positive(self, "stacks")
        message = "An hourglass takes two or more widths, and as many depths."
        require(len(self.widths) == len(self.depths) > 1, message)
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Images) -> list[FeatureMap]:
        width, outputs = self.widths[0], list[FeatureMap]()
        x = conv_bn(width // 2, 7, 2, nn.relu, "stem")(FeatureMap.of(images))
        for stack in range(self.stacks):
            if outputs:
                before = conv_bn(width, 1, 1, None, f"stack{stack}_input")(x)
                found = conv_bn(width, 1, 1, None, f"stack{stack}_previous")(outputs[-1])
                x = x.with_values(nn.relu(before.values + found.values))
            x = Block(width, 1 if outputs else 2, False, conv_bn, name=f"stack{stack}_entry")(x)
            y = Glass(self.widths, self.depths, name=f"stack{stack}_glass")(x)
            outputs.append(conv_bn(width, 3, 1, nn.relu, f"stack{stack}_exit")(y))
        return outputs
