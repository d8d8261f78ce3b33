"""YOLO's backbone and its two-way neck, both of CSP blocks."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet.backbones.base import Backbone
from jaxdet.backbones.necks import Neck, enlarged
from jaxdet.config import part, require
from jaxdet.layers.blocks import CspBlock, conv_bn
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.pooling import local_max
from jaxdet.structures import Images

_BASE_STRIDE, _MOST_GROWTH = 8, 4


class SpatialPyramid(nn.Module):
    """Joins a map with its maxima over windows of 5, 9 and 13 cells."""

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        features = x.values.shape[-1]
        pooled = [conv_bn(max(1, features // 2), 1, 1, nn.silu, "entry")(x)]
        for _ in range(3):
            pooled.append(local_max(pooled[-1], 5))
        joined = x.with_values(jnp.concatenate([y.values for y in pooled], axis=-1))
        return conv_bn(features, 1, 1, nn.silu, "exit")(joined)


@part
class CspNet(Backbone):
    """One feature map a stage, from stride 4. The defaults are the size that papers call S."""

    widths: tuple[int, ...] = (64, 128, 256, 512)
    depths: tuple[int, ...] = (1, 2, 2, 1)

    @nn.compact
    def __call__(self, images: Images) -> list[FeatureMap]:
        x, stages = conv_bn(self.widths[0] // 2, 3, 2, nn.silu, "stem")(FeatureMap.of(images)), []
        for stage, (depth, width) in enumerate(zip(self.depths, self.widths, strict=True), 1):
            x = conv_bn(width, 3, 2, nn.silu, f"stage{stage}_0")(x)
            x = CspBlock(width, depth, name=f"stage{stage}_1")(x)
            stages.append(x)
        return [*stages[:-1], SpatialPyramid(name=f"stage{len(stages)}_2")(x)]


@part
class CspPan(Neck):
    """Down the pyramid and up again (PANet), through blocks of `depth` units.

    The model's width is that at stride 8. It grows with the stride, up to four times.
    """

    depth: int = 1

    def __post_init__(self) -> None:
        require(self.depth >= 0, f"neck.depth must not be negative, and is {self.depth}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        def fused(
            x: FeatureMap, others: list[Float[Array, "batch h w c"]], name: str
        ) -> FeatureMap:
            features = int(width * min(x.stride / _BASE_STRIDE, _MOST_GROWTH))
            joined = x.with_values(jnp.concatenate([x.values, *others], axis=-1))
            return CspBlock(max(1, features), self.depth, name=name)(joined)

        levels = self.last(stages)
        for index in reversed(range(len(levels) - 1)):
            arriving = enlarged(levels[index + 1], levels[index])
            levels[index] = fused(levels[index], [arriving], f"top_down{index}")
        outputs = levels[:1]
        for index in range(1, len(levels) + self.extra):
            below = outputs[-1]
            x = conv_bn(below.values.shape[-1], 3, 2, nn.silu, f"reduce{index}")(below)
            outputs.append(fused(x, [y.values for y in levels[index:][:1]], f"bottom_up{index}"))
        return outputs
