"""torchvision's detectors and ours, on the same weights. All but ResNet-50's are random."""

from collections.abc import Callable
from typing import NamedTuple

import huggingface_hub
import numpy as np
import timm
import torch
import torchvision
from torchvision.models import detection

from benchmarks.common import CLASSES, tensor
from jaxdet.detector import Detector
from jaxdet.recipes.common import EARLY_LAYERS
from jaxdet.structures import Images, Targets, Variables
from jaxdet.weights import fcos, rcnn, retinanet, ssd

# Each family's class, its converter, and its first stage of the ResNet.
FAMILIES = {
    "FCOS": (detection.FCOS, fcos, 2),
    "RetinaNet": (detection.RetinaNet, retinanet, 2),
    "SSD": (detection.ssd300_vgg16, ssd, None),
    "Faster R-CNN": (detection.FasterRCNN, rcnn, 1),
    "Mask R-CNN": (detection.MaskRCNN, rcnn, 1),
}
SSD_SIZE = (300, 300)


class Pair(NamedTuple):
    """`frozen` is in our paths, and `their_frozen` a pattern for the peer's names."""

    ours: Detector
    variables: Variables
    theirs: torch.nn.Module
    their_loss: Callable[[], torch.Tensor]
    frozen: tuple[str, ...] = EARLY_LAYERS
    their_frozen: str = r"^(?!.*(fpn|layer[234]|stages\.[123])).*backbone"


def imagenet_weights() -> dict:
    model = timm.create_model("resnet50.tv_in1k", pretrained=not huggingface_hub.is_offline_mode())
    return model.state_dict()


def torchvision_pair(name: str, images: Images, targets: Targets) -> Pair:
    family, converter, first = FAMILIES[name]
    background = int(converter in (ssd, rcnn))
    if first is None:
        theirs = family(weights_backbone=None, num_classes=CLASSES + background)
    else:
        theirs = family(_pyramid(first), CLASSES + background, *images.pixels.shape[1:3])
    pixels, wanted = their_pixels(images), []
    for boxes, labels, valid in zip(*targets[:3], strict=True):
        wanted.append({"boxes": tensor(boxes[valid]), "labels": tensor(labels[valid] + background)})
        if targets.masks is not None:
            wanted[-1]["masks"] = tensor([_filled(box, images) for box in boxes[valid]])
    tensors = {key: values.numpy().copy() for key, values in theirs.state_dict().items()}
    pair = Pair(
        *converter.from_torchvision(tensors), theirs, lambda: sum(theirs(pixels, wanted).values())
    )
    if first is None:
        return pair._replace(frozen=("backbone/stage1_*",), their_frozen=r"features\.[02]\.")
    return pair


def their_pixels(images: Images) -> list[torch.Tensor]:
    return list(tensor(images.pixels).permute(0, 3, 1, 2) / 255)


def _pyramid(first: int) -> torch.nn.Module:
    body = torchvision.models.resnet50(norm_layer=torchvision.ops.FrozenBatchNorm2d)
    body.load_state_dict(imagenet_weights())
    extra = torchvision.ops.feature_pyramid_network.LastLevelP6P7(256, 256) if first > 1 else None
    stages = {f"layer{n}": str(n - first) for n in range(first, 5)}
    widths = [128 * 2**n for n in range(first, 5)]
    return detection.backbone_utils.BackboneWithFPN(body, stages, widths, 256, extra)


def _filled(box: np.ndarray, images: Images) -> np.ndarray:
    mask, (left, top, right, bottom) = (
        np.zeros(images.pixels.shape[1:3], "u1"),
        box.round().astype(int),
    )
    mask[top:bottom, left:right] = 1
    return mask
