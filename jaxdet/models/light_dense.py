"""A dense detector with little to learn and little to compute."""

import flax.linen as nn
import jax.numpy as jnp

from jaxdet.backbones import Backbone, Neck, PathAggregation, resnet18
from jaxdet.config import part, require_positive
from jaxdet.layers.dense import Linear
from jaxdet.layers.features import join_levels
from jaxdet.layers.norms import LayerNorm
from jaxdet.losses import DenseLoss, OverlapLoss, QualityFocalLoss, SetLoss
from jaxdet.losses.scoring import as_needed
from jaxdet.matching import Predictions, TaskAligned
from jaxdet.models.decoding import Decoder, VotingNms
from jaxdet.models.dense import DenseDetector
from jaxdet.models.heads import NEAR_ZERO, RARE, Locations
from jaxdet.precision import exact
from jaxdet.structures import Images

_INITIAL_SIDE = 1.3  # whose sinh is 1.7 strides


@part
class LightDense(DenseDetector):
    """Each location of the neck predicts a class and a box, each through one hidden layer.

    A side is sinh(x) strides away. That reaches far, and also behind the location, which an object
    smaller than a cell needs.
    """

    backbone: Backbone = resnet18()
    neck: Neck = PathAggregation()
    width: int = 64
    criterion: DenseLoss | SetLoss = DenseLoss(
        TaskAligned(), (QualityFocalLoss(), OverlapLoss(weight=1.25))
    )
    decode: Decoder = VotingNms()

    def __post_init__(self) -> None:
        require_positive(self, "width")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Images) -> Predictions:
        levels = self.neck(self.backbone(images), self.width)
        cells = join_levels([x.values for x in levels])
        for_classes, for_boxes = (
            nn.relu(LayerNorm(name=f"{name}_norm")(Linear(factor * self.width, name=name)(cells)))
            for name, factor in (("class_hidden", 2), ("box_hidden", 1))
        )
        with exact():
            logits = Linear(self.num_classes, NEAR_ZERO, RARE, name="classifier")(for_classes)
            raw = Linear(4, NEAR_ZERO, _INITIAL_SIDE, name="box")(for_boxes)
        found = Locations.of(levels).predictions(jnp.sinh(raw), logits)
        return as_needed(found.layer(None), self.criterion.losses)
