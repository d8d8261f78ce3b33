"""torchvision's Faster and Mask R-CNN on a ResNet, in their first version."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from flax.traverse_util import unflatten_dict

from jaxdet.config import override
from jaxdet.models import BoxHead, MaskHead, Rcnn, RoiAlign, Rpn, stage
from jaxdet.structures import Variables
from jaxdet.weights import fpn, resnet
from jaxdet.weights.renaming import Rules, rename

_BETA, _BOX_GRID = 1 / 9, 7
_RULES: Rules = [
    *fpn.RULES,
    (r"rpn\.head\.conv\.0\.0", "proposer/hidden"),
    (r"rpn\.head\.bbox_pred", "proposer/output"),
    (r"rpn\.head\.cls_logits", "objectness"),
    (r"roi_heads\.box_head\.fc([67])", lambda match: f"heads_0/layer{int(match[1]) - 6}"),
    (r"roi_heads\.box_predictor\.cls_score", "heads_0/classifier"),
    (r"roi_heads\.box_predictor\.bbox_pred", "heads_0/box_classifier"),
    (r"roi_heads\.mask_head\.(\d)\.0", r"masks/network/conv\1"),
    (r"roi_heads\.mask_predictor\.conv5_mask", "masks/network/enlarge"),
    (r"roi_heads\.mask_predictor\.mask_fcn_logits", "masks/network/classifier"),
]


def from_torchvision(tensors: Mapping[str, np.ndarray]) -> tuple[Rcnn, Variables]:
    """The model of a state dict, under torchvision's own anchors, RoIAlign and losses.

    Labels are one lower than torchvision's, whose 0 is background.
    """
    variables = rename(tensors, _RULES, fpn.SOURCE)
    width = len(variables["params/proposer/hidden/bias"])
    _rearrange(variables, width)
    masks = None
    if (enlarge := variables.get("params/masks/network/enlarge/bias")) is not None:
        depth = sum(bool(re.fullmatch(r".*network/conv\d+/bias", path)) for path in variables)
        masks = MaskHead(RoiAlign(14, aligned=False), len(enlarge) // 4, depth, shift=0.5)
    proposer = Rpn(replace(Rpn.anchors, rounded=True), training_count=2000)  # type: ignore[call-arg]
    model = Rcnn(
        num_classes=len(variables["params/heads_0/classifier/bias"]) - 1,
        backbone=resnet.architecture(variables, {}, fpn.SOURCE),
        width=width,
        proposer=override(proposer, {"criterion.losses.l1.term.beta": _BETA}),
        pooling=RoiAlign(_BOX_GRID, aligned=False),
        head=BoxHead(tuple(len(variables[f"params/heads_0/layer{i}/bias"]) for i in (0, 1))),
        stages=(stage(beta=_BETA),),
        masks=masks,
    )
    return model, unflatten_dict(variables, sep="/")


def _rearrange(variables: dict[str, np.ndarray], width: int) -> None:
    def change(path: str, function: Callable[[np.ndarray], np.ndarray]) -> None:
        if f"params/{path}" in variables:
            variables[f"params/{path}"] = function(variables[f"params/{path}"])

    for leaf, rows in (("kernel", (width,)), ("bias", ())):
        deltas = variables[f"params/proposer/output/{leaf}"].reshape(*rows, -1, 4)
        logits = variables.pop(f"params/objectness/{leaf}").reshape(*rows, -1, 1)
        both = np.concatenate([deltas, logits], axis=-1)
        variables[f"params/proposer/output/{leaf}"] = both.reshape(*rows, -1)
        change(f"heads_0/classifier/{leaf}", lambda x: np.roll(x, -1, axis=-1))
        change(f"heads_0/box_classifier/{leaf}", lambda x: x[..., 4:])
    change(
        "heads_0/layer0/kernel",
        lambda x: x.reshape(width, _BOX_GRID**2, -1).swapaxes(0, 1).reshape(x.shape),
    )
    change("masks/network/enlarge/kernel", lambda x: x.reshape(-1, x.shape[-1]).T)
    change("masks/network/enlarge/bias", lambda x: np.tile(x, 4))
    change("masks/network/classifier/kernel", lambda x: x[0, 0, :, 1:])
    change("masks/network/classifier/bias", lambda x: x[1:])
