"""FCOS: A Simple and Strong Anchor-free Object Detector (Tian et al., 2020)."""

import flax.linen as nn
import numpy as np

from jaxdet.backbones import Backbone, Fpn, Neck, resnet50
from jaxdet.config import part, require, require_positive
from jaxdet.layers.convolution import Conv
from jaxdet.layers.features import FeatureMap, for_each_cell
from jaxdet.losses import DenseLoss, SetLoss
from jaxdet.losses.scoring import as_needed
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder, Nms, TopK
from jaxdet.models.dense import DenseDetector
from jaxdet.models.heads import NEAR_ZERO, RARE, Locations
from jaxdet.models.towers import Tower, read
from jaxdet.precision import exact
from jaxdet.structures import Images

# Sides start a stride away. At the paper's 0, one can fall behind its ReLU for good.
_INITIAL_BOX = np.array([1, 1, 1, 1, 0])


class FcosHead(nn.Module):
    """Each location's class logits, four raw distances and quality logit."""

    num_classes: int
    depth: int

    @nn.compact
    def __call__(self, levels: list[FeatureMap]) -> Predictions:
        classifier = Conv(self.num_classes, 3, 1, NEAR_ZERO, RARE, name="classifier")
        regressor = Conv(len(_INITIAL_BOX), 3, 1, NEAR_ZERO, _INITIAL_BOX, name="box")
        logits = read(classifier, Tower(self.depth, name="class_tower")(levels), self.num_classes)
        box_tower = Tower(self.depth, name="box_tower")(levels)
        with exact():
            raw = read(regressor, box_tower, len(_INITIAL_BOX))
        return Predictions(raw[..., :4], logits, quality=raw[..., 4:])


@part
class Fcos(DenseDetector):
    """Each location of a pyramid predicts a class, and its distance to the four sides of a box.

    The defaults are the paper's improved model. With a `SetLoss` as its criterion, only one
    location learns each object, and decoding needs no NMS. A location lies `within_cell` of the
    way across its cell.
    """

    backbone: Backbone = resnet50()
    neck: Neck = Fpn()
    width: int = 256
    depth: int = 4
    within_cell: float = 0.5
    criterion: DenseLoss | SetLoss = DenseLoss()
    decode: Decoder = Nms(candidates=TopK(5000))

    def __post_init__(self) -> None:
        require_positive(self, "width")
        require(self.depth >= 0, f"depth must not be negative, and is {self.depth}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Images) -> Predictions:
        levels = self.neck(self.backbone(images), self.width)
        raw = FcosHead(self.num_classes, self.depth, name="head")(levels)
        scales = self.param("level_scales", nn.initializers.ones, (len(levels),))

        each_scale = for_each_cell(scales[:, None], [x.values.shape[1:3] for x in levels])
        distances = nn.relu(each_scale * raw.boxes)
        found = Locations.of(levels, self.within_cell).predictions(distances, raw.logits)
        found = found._replace(quality=raw.quality)
        return as_needed(found.layer(None), self.criterion.losses)
