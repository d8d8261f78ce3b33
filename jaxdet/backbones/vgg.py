"""VGG-16 (Simonyan and Zisserman, 2015)."""

import flax.linen as nn

from jaxdet.backbones.base import Backbone
from jaxdet.config import part
from jaxdet.layers.blocks import conv_relu
from jaxdet.layers.features import IMAGENET_MEAN, IMAGENET_STD, FeatureMap
from jaxdet.layers.pooling import halved_by_max
from jaxdet.structures import Images


@part
class Vgg(Backbone):
    """The last map of each stage, at strides 1 to 16. Pooling rounds up."""

    widths: tuple[int, ...] = (64, 128, 256, 512, 512)
    depths: tuple[int, ...] = (2, 2, 3, 3, 3)
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    @nn.compact
    def __call__(self, images: Images) -> list[FeatureMap]:
        x, stages = FeatureMap.of(images, self.mean, self.std), list[FeatureMap]()
        for stage, (depth, width) in enumerate(zip(self.depths, self.widths, strict=True), 1):
            x = halved_by_max(x) if stages else x
            for index in range(depth):
                x = conv_relu(width, 3, 1, f"stage{stage}_{index}", x)
            stages.append(x)
        return stages

    @property
    def published_weights(self) -> str | None:
        return "timm/vgg16.tv_in1k" if self.clone(parent=None, name=None) == Vgg() else None
