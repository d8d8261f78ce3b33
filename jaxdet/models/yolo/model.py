"""YOLO: one pass from pixels to boxes."""

import flax.linen as nn

from jaxdet.backbones import Backbone, CspNet, CspPan, Neck
from jaxdet.config import part, require_positive
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder
from jaxdet.models.dense import Criterion, DenseDetector
from jaxdet.models.yolo.heads import DualHead, YoloHead
from jaxdet.structures import Images


@part
class Yolo(DenseDetector):
    """The head brings its own loss and decoding, so that one override changes the generation."""

    backbone: Backbone = CspNet()
    neck: Neck = CspPan()
    width: int = 128
    head: YoloHead = DualHead()

    def __post_init__(self) -> None:
        require_positive(self, "width")
        super().__post_init__()

    @property
    def criterion(self) -> Criterion:
        return self.head.criterion

    @property
    def decode(self) -> Decoder:
        return self.head.decode

    @nn.compact
    def __call__(self, images: Images) -> Predictions:
        levels = self.neck(self.backbone(images), self.width)
        return self.head(levels, self.num_classes, self.width)
