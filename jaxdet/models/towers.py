"""Stacks of convolutions that all levels of a pyramid share."""

import flax.linen as nn
from jaxtyping import Array, Float

from jaxdet.layers.convolution import Conv
from jaxdet.layers.features import FeatureMap, join_levels
from jaxdet.layers.norms import GroupNorm
from jaxdet.models.heads import NEAR_ZERO
from jaxdet.remat import recomputable


class Tower(nn.Module):
    depth: int
    normed: bool = True

    @nn.compact
    @recomputable
    def __call__(self, levels: list[FeatureMap]) -> list[FeatureMap]:
        for index in range(self.depth):
            conv = Conv(levels[0].values.shape[-1], 3, 1, NEAR_ZERO, name=f"conv{index}")
            levels = conv.shared(levels)
            if self.normed:
                levels = list(map(GroupNorm(name=f"norm{index}"), levels))
            levels = [x.map(nn.relu) for x in levels]
        return levels


def read(last: Conv, levels: list[FeatureMap], width: int) -> Float[Array, "batch queries width"]:
    """A last convolution's outputs, as `width` numbers for each query of each cell."""
    cells = join_levels([x.values for x in last.shared(levels)])
    return cells.reshape(len(cells), -1, width)
