"""CornerNet: Detecting Objects as Paired Keypoints (Law and Deng, 2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.backbones import Backbone, Hourglass, Neck
from jaxdet.config import part, require_positive
from jaxdet.detector import Detector
from jaxdet.layers.blocks import conv_bn
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.pooling import running_max
from jaxdet.losses.keypoints import CornerLoss, Keypoints
from jaxdet.models.decoding import GaussianSoftNms, Suppression
from jaxdet.models.keypoints import KeypointHead, Peaks
from jaxdet.remat import recomputable
from jaxdet.structures import Detections, Images, Losses, Targets

_MOST_PAIRS = 1000


class CornerHead(nn.Module):
    """A corner lies outside its object, so each cell looks along its row and its column."""

    classes: int
    width: int
    is_top_left: bool

    @nn.compact
    @recomputable
    def __call__(self, x: FeatureMap) -> Keypoints:
        inner = max(1, self.width // 2)
        down, across = (
            running_max(conv_bn(inner, 3, 1, nn.relu, f"ray{axis}")(x), axis, self.is_top_left)
            for axis in (1, 2)
        )
        pooled = conv_bn(self.width, 3, 1, None, "pooled")(
            x.with_values(down.values + across.values)
        )
        shortcut = conv_bn(self.width, 1, 1, None, "shortcut")(x)
        x = x.with_values(nn.relu(pooled.values + shortcut.values))
        x = conv_bn(self.width, 3, 1, nn.relu, "mixing")(x)
        return KeypointHead(self.classes, self.width, 1, name="head")(x)


@part
class CornerNet(Detector):
    """Finds `corners` of each kind, and pairs those of a class whose embeddings are `within` reach.

    Without a neck, each of the backbone's maps has heads and a loss, and the last one detects.
    """

    backbone: Backbone = Hourglass()
    neck: Neck | None = None
    width: int = 256
    criterion: CornerLoss = CornerLoss()
    corners: int = 100
    within: float = 0.5
    suppress: Suppression = GaussianSoftNms()

    def __post_init__(self) -> None:
        require_positive(self, "width", "corners", "within")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Images) -> list[tuple[Keypoints, Keypoints]]:
        maps = self.backbone(images)
        return [
            (
                CornerHead(self.num_classes, self.width, True, name=f"top_left{index}")(x),
                CornerHead(self.num_classes, self.width, False, name=f"bottom_right{index}")(x),
            )
            for index, x in enumerate(self.neck(maps, self.width)[:1] if self.neck else maps)
        ]

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        *earlier, losses = (self.criterion(*corners, targets) for corners in self(images))
        for index, each in enumerate(earlier):
            losses = losses.including(f"stack{index}", each)
        return losses

    def detect(self, images: Images) -> Detections:
        first, second = (Peaks.of(maps, self.corners) for maps in self(images)[-1])
        a = jax.tree.map(lambda x: x[:, :, None], first)
        b = jax.tree.map(lambda x: x[:, None], second)
        fits = (a.labels == b.labels) & (abs(a.features - b.features).mean(-1) <= self.within)
        fits &= (a.points < b.points).all(-1) & (a.scores > 0) & (b.scores > 0)
        pairs = jax.lax.collapse(jnp.where(fits, (a.scores + b.scores) / 2, 0), 1)

        scores, pair = jax.lax.top_k(pairs, min(_MOST_PAIRS, pairs.shape[1]))
        chosen = pair // fits.shape[2], pair % fits.shape[2]
        corners = [
            jnp.take_along_axis(own.points, index[..., None], axis=1)
            for own, index in zip((first, second), chosen, strict=True)
        ]
        boxes = jnp.concatenate(corners, axis=-1).clip(0, ops.extent(images.sizes))
        labels = jnp.take_along_axis(first.labels, chosen[0], axis=1)
        return self.suppress.select(Detections(boxes, scores, labels, scores > 0))
