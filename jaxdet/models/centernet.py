"""CenterNet: Objects as Points (Zhou et al., 2019)."""

import flax.linen as nn
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.backbones import Backbone, Neck, Upsampling, resnet18
from jaxdet.config import part, require_positive
from jaxdet.detector import Detector
from jaxdet.losses.keypoints import CentreLoss, Keypoints
from jaxdet.models.keypoints import KeypointHead, Peaks
from jaxdet.ops.extrema import minimum
from jaxdet.structures import Detections, Images, Losses, Targets

_INITIAL_SIDE, _MAX_LOG_GROWTH = 32, 6.0  # in pixels, and up to 400 times that


@part
class CenterNet(Detector):
    """An object is a peak of its class's heatmap, on the neck's finest level. There is no NMS.

    The network gives a size's logarithm, which reaches large objects in fewer steps.
    """

    backbone: Backbone = resnet18()
    neck: Neck = Upsampling()
    width: int = 64
    criterion: CentreLoss = CentreLoss()
    count: int = 100

    def __post_init__(self) -> None:
        require_positive(self, "width", "count")
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Images) -> Keypoints:
        x = self.neck(self.backbone(images), self.width)[0]
        centres = KeypointHead(self.num_classes, self.width, 2, name="head")(x)
        sizes = _INITIAL_SIDE / x.stride * jnp.exp(minimum(centres.features, _MAX_LOG_GROWTH))
        return centres._replace(features=sizes)

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        return self.criterion(self(images), targets)

    def detect(self, images: Images) -> Detections:
        centres = self(images)
        points, scores, labels, sizes = Peaks.of(centres, self.count)
        boxes = ops.cxcywh_to_xyxy(jnp.concatenate([points, sizes * centres.heat.stride], axis=-1))
        return Detections(boxes.clip(0, ops.extent(images.sizes)), scores, labels, scores > 0)
