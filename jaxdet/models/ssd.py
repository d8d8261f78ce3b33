"""SSD: Single Shot MultiBox Detector (Liu et al., 2016)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdet.backbones import Backbone, Neck, Vgg, VggExtras
from jaxdet.config import part, require_positive
from jaxdet.layers.convolution import Conv
from jaxdet.layers.features import FeatureMap
from jaxdet.losses import DeltaLoss, DenseLoss, HardNegativeLoss
from jaxdet.losses.scoring import needs
from jaxdet.matching import Anchors, DefaultBoxes, IouThresholds, Predictions
from jaxdet.models.decoding import Decoder, Nms, TopK
from jaxdet.models.dense import DenseDetector
from jaxdet.models.heads import NEAR_ZERO, RARE
from jaxdet.models.priors import SSD_STDS, Priors
from jaxdet.models.towers import read
from jaxdet.precision import exact
from jaxdet.structures import Images


class MultiBox(nn.Module):
    """One level's deltas and class logits. Background's logit, if there is one, comes last."""

    anchors: int
    initial_logits: tuple[float, ...]

    @nn.compact
    def __call__(
        self, x: FeatureMap
    ) -> tuple[Float[Array, "batch queries 4"], Float[Array, "batch queries logits"]]:
        with exact():
            deltas = read(Conv(self.anchors * 4, 3, 1, NEAR_ZERO, name="box"), [x], 4)
        biases = np.tile(self.initial_logits, self.anchors)
        classifier = Conv(len(biases), 3, 1, NEAR_ZERO, biases, name="classifier")
        return deltas, read(classifier, [x], len(self.initial_logits))


@part
class Ssd(DenseDetector):
    """Each level has its own convolution for boxes and one for classes. SSD300 by default."""

    backbone: Backbone = Vgg()
    neck: Neck = VggExtras()
    width: int = 256
    anchors: Anchors = DefaultBoxes()
    criterion: DenseLoss = DenseLoss(
        IouThresholds(0.5, 0.5, "first"), (HardNegativeLoss(), DeltaLoss(beta=1.0, stds=SSD_STDS))
    )
    decode: Decoder = Nms(0.45, candidates=TopK(5000, above=0.01), count=200)

    def __post_init__(self) -> None:
        require_positive(self, "width")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Images) -> Predictions:
        levels = self.neck(self.backbone(images), self.width)
        priors, classes = Priors.of(levels, self.anchors), self.num_classes
        has_background = needs(self.criterion.losses, "background")
        initial = (RARE,) * classes + (0.0,) * has_background
        each = [
            MultiBox(count, initial, name=f"head{index}")(x)
            for index, (x, count) in enumerate(zip(levels, priors.counts, strict=True))
        ]
        deltas, logits = (jnp.concatenate(own, axis=1) for own in zip(*each, strict=True))
        found = priors.predictions(deltas, logits[..., :classes], SSD_STDS)
        background = logits[..., classes:] if has_background else None
        return found._replace(background=background).layer(None)
