"""A backbone small enough to train from scratch on a laptop."""

import flax.linen as nn

from jaxdet.backbones.base import Backbone
from jaxdet.config import part
from jaxdet.layers.convolution import ConvNorm
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import Bias, ChannelNorm
from jaxdet.structures import Images

_UNNORMED_STAGES = 2  # at high resolution a norm costs much time, and does not help


@part
class TinyNet(Backbone):
    """Each stage halves the resolution, then applies `depths` residual convolutions."""

    widths: tuple[int, ...] = (16, 32, 64, 96)
    depths: tuple[int, ...] = (0, 0, 1, 1)

    @nn.compact
    def __call__(self, images: Images) -> list[FeatureMap]:
        x, stages = FeatureMap.of(images), []
        for stage, (depth, width) in enumerate(zip(self.depths, self.widths, strict=True), 1):
            norm = Bias if stage <= _UNNORMED_STAGES else ChannelNorm
            x = ConvNorm(width, 3, 2, norm(parent=None), name=f"stage{stage}_0")(x)
            for index in range(1, depth + 1):
                y = ConvNorm(width, 3, 1, norm(parent=None), name=f"stage{stage}_{index}")(x)
                x = x.with_values(x.values + y.values)
            stages.append(x)
        return stages
