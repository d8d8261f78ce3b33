"""torchvision's RetinaNet on a ResNet, in its first version."""

from collections.abc import Mapping

import numpy as np
from flax.traverse_util import unflatten_dict

from jaxdet.backbones import Fpn
from jaxdet.losses import DeltaLoss, DenseLoss, FocalLoss, PerImage
from jaxdet.matching import IouThresholds, PyramidAnchors
from jaxdet.models import RetinaNet
from jaxdet.structures import Variables
from jaxdet.weights import fpn, resnet
from jaxdet.weights.renaming import Rules, rename

_ANCHORS_A_CELL = 9
_RULES: Rules = [
    *fpn.RULES,
    (r"head\.classification_head\.conv\.(\d+)\.0", r"class_tower/conv\1"),
    (r"head\.regression_head\.conv\.(\d+)\.0", r"box_tower/conv\1"),
    (r"head\.classification_head\.cls_logits", "classifier"),
    (r"head\.regression_head\.bbox_reg", "box"),
]


def from_torchvision(tensors: Mapping[str, np.ndarray]) -> tuple[RetinaNet, Variables]:
    """The model of a state dict, under torchvision's own anchors and loss."""
    variables = rename(tensors, _RULES, fpn.SOURCE)
    *_, width, logits = variables["params/classifier/kernel"].shape
    model = RetinaNet(
        num_classes=logits // _ANCHORS_A_CELL,
        backbone=resnet.architecture(variables, {}, fpn.SOURCE),
        neck=Fpn(),
        width=width,
        anchors=PyramidAnchors(scales=3, rounded=True, within_cell=0.0),
        criterion=DenseLoss(IouThresholds(), (PerImage(FocalLoss(1.0)), PerImage(DeltaLoss()))),
    )
    return model, unflatten_dict(variables, sep="/")
