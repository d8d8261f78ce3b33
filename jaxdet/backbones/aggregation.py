"""A light neck that carries meaning down a pyramid, and then detail up it."""

import flax.linen as nn
import jax.numpy as jnp

from jaxdet.backbones.necks import Neck, enlarged
from jaxdet.config import part, require
from jaxdet.layers.convolution import ConvNorm
from jaxdet.layers.dense import Linear
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import ChannelNorm, LayerNorm


@part
class PathAggregation(Neck):
    """PANet's two paths (Liu et al., 2018), with `depth` convolutions a level on the way up.

    A frozen backbone's coarse stages know what is there, but not exactly where. So cells go up
    side by side, and are never pooled. Stages of a stride below `finest` join the next level.
    """

    stages: int = 4
    depth: int = 2
    finest: int = 6

    def __post_init__(self) -> None:
        require(self.depth >= 0, f"neck.depth must not be negative, and is {self.depth}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        def projected(x: FeatureMap, name: str) -> FeatureMap:
            return x.map(Linear(width, name=name)).map(LayerNorm(name=f"{name}_norm"))

        def refined(x: FeatureMap, name: str) -> FeatureMap:
            conv = ConvNorm(width, 3, 1, ChannelNorm(parent=None), name=name)
            return x.with_values(x.values + conv(x).values)

        inputs: dict[int, list[FeatureMap]] = {}
        for index, x in enumerate(self.last(stages)):
            while x.stride < self.finest:
                x = x.folded()
            inputs.setdefault(x.stride, []).append(projected(x, f"lateral{index}"))

        downwards: list[FeatureMap] = []
        for index, own in reversed(list(enumerate(inputs.values()))):
            parts = [x.values for x in own] + [enlarged(x, own[0]) for x in downwards[-1:]]
            x = own[0].with_values(jnp.asarray(sum(parts)) / len(parts) ** 0.5)
            downwards.append(refined(x, f"descent{index}") if index else x)

        levels: list[FeatureMap] = []
        for index in range(len(downwards) + self.extra):
            x = projected(levels[-1].folded(), f"rise{index}") if levels else downwards.pop()
            if levels and downwards:
                x = x.with_values(x.values + downwards.pop().values)
            for block in range(self.depth):
                x = refined(x, f"level{index}_{block}")
            levels.append(x)
        return levels
