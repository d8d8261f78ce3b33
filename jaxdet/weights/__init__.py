"""Published checkpoints, read without PyTorch into our parameter trees."""

from jaxdet.errors import UserError
from jaxdet.weights import deformable_detr, detr, dinov2, owl_vit, resnet, rt_detr, vgg
from jaxdet.weights.hub import Download, download
from jaxdet.weights.pretrained import Initialiser, Pretrained, initial_variables

__all__ = ["Download", "Initialiser", "Pretrained", "convert", "download", "initial_variables"]

_FAMILIES = {
    "detr": detr,
    "deformable_detr": deformable_detr,
    "rt_detr": rt_detr,
    "owlvit": owl_vit,
    "dinov2": dinov2,
    "vgg16": vgg,
}


def convert(files: Download) -> Pretrained:
    kind = str(files.config.get("model_type") or files.config.get("architecture"))
    if kind in _FAMILIES:
        return _FAMILIES[kind].convert(files)
    if kind.removeprefix("resnet") in ("", "18", "34", "50", "101", "152"):
        return resnet.convert(files)
    raise UserError(
        f"{files.source}: config.json describes a '{kind}' model. "
        "Give a DETR, Deformable DETR, RT-DETR, OWL-ViT or DINOv2 in transformers' format, "
        "or a plain ResNet in timm's or transformers', or timm's VGG-16."
    )
