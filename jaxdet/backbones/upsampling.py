"""A neck that ends in one fine map, for detectors that find points."""

import flax.linen as nn

from jaxdet.backbones.necks import Neck, enlarged
from jaxdet.config import part
from jaxdet.layers.blocks import conv_bn
from jaxdet.layers.features import FeatureMap


@part
class Upsampling(Neck):
    """Enlarges the coarsest stage to the finest, adding those on the way, and gives that alone.

    The `extra` levels only widen its view.
    """

    stages: int = 4

    @nn.compact
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        levels = [
            conv_bn(width, 1, 1, None, f"lateral{index}")(x)
            for index, x in enumerate(self.last(stages))
        ]
        for index in range(self.extra):
            levels.append(conv_bn(width, 3, 2, nn.relu, f"extra{index}")(levels[-1]))
        x = conv_bn(width, 3, 1, nn.relu, f"level{len(levels) - 1}")(levels.pop())
        for index, fine in reversed(list(enumerate(levels))):
            merged = fine.with_values(fine.values + enlarged(x, fine))
            x = conv_bn(width, 3, 1, nn.relu, f"level{index}")(merged)
        return [x]
