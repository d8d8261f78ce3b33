"""RetinaNet: Focal Loss for Dense Object Detection (Lin et al., 2017)."""

import flax.linen as nn

from jaxdet.backbones import Backbone, Fpn, Neck, resnet50
from jaxdet.config import part, require, require_positive
from jaxdet.layers.convolution import Conv
from jaxdet.losses import DeltaLoss, DenseLoss, FocalLoss, SetLoss
from jaxdet.losses.scoring import as_needed
from jaxdet.matching import Anchors, IouThresholds, Predictions, PyramidAnchors
from jaxdet.models.decoding import Decoder, Nms, TopK
from jaxdet.models.dense import DenseDetector
from jaxdet.models.heads import NEAR_ZERO, RARE
from jaxdet.models.priors import Priors
from jaxdet.models.towers import Tower, read
from jaxdet.precision import exact
from jaxdet.structures import Images


@part
class RetinaNet(DenseDetector):
    """Two towers, which all levels share, classify and correct each anchor.

    `normed` adds GroupNorm to them.
    """

    backbone: Backbone = resnet50()
    neck: Neck = Fpn(extend="stage")
    width: int = 256
    depth: int = 4
    normed: bool = False
    anchors: Anchors = PyramidAnchors(scales=3, within_cell=0.0)
    criterion: DenseLoss | SetLoss = DenseLoss(IouThresholds(), (FocalLoss(1.0), DeltaLoss()))
    decode: Decoder = Nms(0.5, candidates=TopK(5000, above=0.05))

    def __post_init__(self) -> None:
        require_positive(self, "width")
        require(self.depth >= 0, f"depth must not be negative, and is {self.depth}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Images) -> Predictions:
        levels = self.neck(self.backbone(images), self.width)
        priors, classes = Priors.of(levels, self.anchors), self.num_classes
        for_classes, for_boxes = (
            Tower(self.depth, self.normed, name=f"{name}_tower")(levels)
            for name in ("class", "box")
        )
        classifier = Conv(priors.per_cell * classes, 3, 1, NEAR_ZERO, RARE, name="classifier")
        with exact():
            deltas = read(Conv(priors.per_cell * 4, 3, 1, NEAR_ZERO, name="box"), for_boxes, 4)
        found = priors.predictions(deltas, read(classifier, for_classes, classes))
        return as_needed(found.layer(None), self.criterion.losses)
