"""torchvision's FCOS on a ResNet."""

import re
from collections.abc import Mapping

import numpy as np
from flax.traverse_util import unflatten_dict

from jaxdet.losses import CenternessLoss, DenseLoss, FocalLoss, OverlapLoss
from jaxdet.models import Fcos
from jaxdet.structures import Variables
from jaxdet.weights import fpn, resnet
from jaxdet.weights.renaming import Rules, rename

_LEVELS = 5


def _tower_path(match: re.Match[str]) -> str:
    layer, position = divmod(int(match[2]), 3)  # a convolution, a norm and a ReLU
    tower = "class" if match[1] == "classification" else "box"
    return f"head/{tower}_tower/{'norm' if position else 'conv'}{layer}"


_RULES: Rules = [
    *fpn.RULES,
    (r"head\.(classification|regression)_head\.conv\.(\d+)", _tower_path),
    (r"head\.classification_head\.cls_logits", "head/classifier"),
    (r"head\.regression_head\.bbox_reg", "head/box"),
    (r"head\.regression_head\.bbox_ctrness", "quality"),
]


def from_torchvision(tensors: Mapping[str, np.ndarray]) -> tuple[Fcos, Variables]:
    """The model of a state dict, under torchvision's own locations and loss."""
    variables = rename(tensors, _RULES, fpn.SOURCE)
    for leaf in ("kernel", "bias"):
        parts = variables[f"params/head/box/{leaf}"], variables.pop(f"params/quality/{leaf}")
        variables[f"params/head/box/{leaf}"] = np.concatenate(parts, axis=-1)
    variables["params/level_scales"] = np.ones(_LEVELS, np.float32)
    *_, width, classes = variables["params/head/classifier/kernel"].shape
    model = Fcos(
        num_classes=classes,
        backbone=resnet.architecture(variables, {}, fpn.SOURCE),
        width=width,
        depth=sum(bool(re.fullmatch(r".*box_tower/conv\d+/kernel", path)) for path in variables),
        within_cell=0.0,
        criterion=DenseLoss(losses=(FocalLoss(1.0), OverlapLoss(1.0), CenternessLoss())),
    )
    return model, unflatten_dict(variables, sep="/")
