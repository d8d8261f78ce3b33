"""Recipes for dense detectors."""

from jaxdet.backbones import Fpn, TinyNet, resnet18
from jaxdet.data import RandomFlip
from jaxdet.models import Fcos, Nms
from jaxdet.recipes.common import EARLY_LAYERS, on_coco, on_shapes, on_small_data
from jaxdet.training import ConstantWarmup, Experiment, Group, Sgd, StepDecay


def fcos() -> Experiment:
    """A light FCOS on an ImageNet ResNet-18, for your own small dataset."""
    model = Fcos(backbone=resnet18(), neck=Fpn(extra=1), width=128, depth=2, decode=Nms())
    return on_small_data(model, learning_rate=1e-3)


def fcos_tiny() -> Experiment:
    """A small FCOS, trained from scratch on the built-in shapes."""
    model = Fcos(backbone=TinyNet(), neck=Fpn(stages=2, extra=0), width=64, depth=1, decode=Nms())
    return on_shapes(model)


def fcos_coco() -> Experiment:
    """FCOS on ResNet-50, with the paper's improved settings for COCO."""
    steps = 90_000
    optimizer = Sgd(
        schedule=ConstantWarmup(StepDecay(drops=(60_000 / steps, 80_000 / steps)), 500 / steps),
        groups=(Group("biases", ("*/bias",), rate=2, decay=0),),
        frozen=EARLY_LAYERS,
    )
    return on_coco(Fcos(), optimizer, (RandomFlip(),), batch_size=16, steps=steps)
