"""FCOS: A Simple and Strong Anchor-free Object Detector (Tian et al., 2020)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.backbones import Backbone, Fpn, Neck, resnet50
from jaxdet.config import part, require, require_positive
from jaxdet.detector import Detector
from jaxdet.layers.convolution import Conv
from jaxdet.layers.features import FeatureMap, join_levels
from jaxdet.layers.norms import GroupNorm
from jaxdet.layers.positions import cell_grid
from jaxdet.losses import DenseLoss, SetLoss
from jaxdet.losses.scoring import as_needed
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder, Nms, TopK
from jaxdet.models.heads import RARE
from jaxdet.structures import Detections, Images, Losses, Targets

_NEAR_ZERO = nn.initializers.normal(0.01)


class Tower(nn.Module):
    depth: int

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        for index in range(self.depth):
            x = Conv(x.values.shape[-1], 3, 1, _NEAR_ZERO, name=f"conv{index}")(x)
            x = GroupNorm(name=f"norm{index}")(x).map(nn.relu)
        return x


class FcosHead(nn.Module):
    """One level's class logits, four raw distances and quality logit, as [batch, height, width]."""

    num_classes: int
    depth: int

    @nn.compact
    def __call__(self, x: FeatureMap) -> Predictions:
        classifier = Conv(self.num_classes, 3, 1, _NEAR_ZERO, RARE, name="classifier")
        logits = classifier(Tower(self.depth, name="class_tower")(x)).values
        regressor = Conv(4 + 1, 3, 1, _NEAR_ZERO, name="box")
        raw = regressor(Tower(self.depth, name="box_tower")(x)).values
        return Predictions(raw[..., :4], logits, valid=x.valid, quality=raw[..., 4:])


@part
class Fcos(Detector):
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
        """Every location's prediction, as [1, batch, locations]. Its anchor is one stride wide."""
        head = FcosHead(self.num_classes, self.depth, name="head")
        levels = self.neck(self.backbone(images), self.width)
        scales = self.param("level_scales", nn.initializers.ones, (len(levels),))

        def predict(level: FeatureMap, scale: jax.Array) -> Predictions:
            raw = head(level)
            points = jnp.tile(cell_grid(level, self.within_cell), 2) * level.stride
            outwards = jnp.array([-1, -1, 1, 1]) * level.stride
            anchors = jnp.broadcast_to(points + outwards / 2, raw.boxes.shape)
            return raw._replace(
                boxes=points + outwards * nn.relu(scale * raw.boxes), anchors=anchors
            )

        found = jax.tree.map(lambda *each: join_levels(each)[None], *map(predict, levels, scales))
        return as_needed(found, self.criterion.losses)

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        return self.criterion(self(images), targets, images.sizes)

    def detect(self, images: Images) -> Detections:
        found = self(images).layer(0)
        return self.decode(found._replace(boxes=found.boxes.clip(0, ops.extent(images.sizes))))
