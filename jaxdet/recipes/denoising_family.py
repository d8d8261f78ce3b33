"""Recipes for DETR's descendants that train with denoising."""

from typing import Any

from jaxdet import data, models
from jaxdet.backbones import ChannelMapper, Fpn, HybridEncoder, TinyNet, resnet18, resnet50
from jaxdet.models import (
    ContrastiveDenoising,
    Denoising,
    DnDetr,
    EncoderQueries,
    LearnedAnchors,
    MixedQueries,
    TopK,
)
from jaxdet.recipes.common import EARLY_LAYERS, MULTI_SCALE, on_coco, on_frozen_backbone, on_shapes
from jaxdet.training import AdamW, Experiment, Group, StepDecay

_LIGHT: dict[str, Any] = {
    "backbone": resnet18(),
    "width": 128,
    "heads": 4,
    "hidden": 512,
    "decoder_layers": 3,
    "decode": TopK(),
}
_TINY: dict[str, Any] = {
    "backbone": TinyNet(),
    "width": 64,
    "heads": 2,
    "hidden": 128,
    "decoder_layers": 2,
    "decode": TopK(),
}
_BACKBONE = Group("backbone", ("backbone/*",), rate=0.1)


def dn_detr() -> Experiment:
    """A light DN-DETR on an ImageNet ResNet-18, for your own small dataset."""
    model = DnDetr(
        neck=Fpn(stages=2, extra=0), queries=LearnedAnchors(100), encoder_layers=1, **_LIGHT
    )
    return on_frozen_backbone(model, learning_rate=3e-3)


def dn_detr_tiny() -> Experiment:
    """A small DN-DETR, trained from scratch on the built-in shapes."""
    model = DnDetr(queries=LearnedAnchors(20), extras=(Denoising(count=24),), encoder_layers=1)
    return on_shapes(model.clone(**_TINY))


def dn_detr_coco() -> Experiment:
    """DN-DETR on ResNet-50, with the paper's settings for COCO."""
    optimizer = AdamW(schedule=StepDecay((40 / 50,)), groups=(_BACKBONE,), frozen=EARLY_LAYERS)
    return on_coco(DnDetr(), optimizer, MULTI_SCALE, batch_size=16, epochs=50)


def dino() -> Experiment:
    """A light DINO on an ImageNet ResNet-18, for your own small dataset."""
    parts: dict[str, Any] = {
        "queries": MixedQueries(100),
        "extras": (ContrastiveDenoising(count=40),),
    }
    return on_frozen_backbone(
        models.dino().clone(**_LIGHT | parts, encoder_layers=1), learning_rate=3e-3
    )


def dino_tiny() -> Experiment:
    """A small DINO, trained from scratch on the built-in shapes."""
    model = models.dino().clone(
        neck=ChannelMapper(stages=2, extra=0),
        encoder_layers=1,
        queries=MixedQueries(20),
        extras=(ContrastiveDenoising(count=16),),
        **_TINY,
    )
    return on_shapes(model)


def dino_coco() -> Experiment:
    """Four-scale DINO on ResNet-50, with the paper's 12-epoch settings for COCO."""
    optimizer = AdamW(schedule=StepDecay((11 / 12,)), groups=(_BACKBONE,), frozen=EARLY_LAYERS)
    return on_coco(models.dino(), optimizer, MULTI_SCALE, batch_size=16, epochs=12)


def rt_detr() -> Experiment:
    """A light RT-DETR on an ImageNet ResNet-18, for your own small dataset."""
    model = models.rt_detr().clone(
        neck=HybridEncoder(heads=4, hidden=512, expansion=0.5, depth=1),
        queries=EncoderQueries(100),
        extras=(ContrastiveDenoising(count=40),),
        **_LIGHT,
    )
    return on_frozen_backbone(model, learning_rate=3e-3)


def rt_detr_tiny() -> Experiment:
    """A small RT-DETR, trained from scratch on the built-in shapes."""
    model = models.rt_detr().clone(
        neck=HybridEncoder(stages=2, heads=2, hidden=128, expansion=0.5, depth=1),
        queries=EncoderQueries(20),
        extras=(ContrastiveDenoising(count=16),),
        **_TINY,
    )
    return on_shapes(model)


def rt_detr_coco() -> Experiment:
    """RT-DETR with the paper's settings for COCO, but on torchvision's ResNet-50."""
    undecayed = Group("norms_and_biases", ("*/bias", "*/scale"), decay=0)
    schedule = StepDecay(drops=(), warmup=2000 / (72 * 7330))
    optimizer = AdamW(schedule=schedule, groups=(_BACKBONE, undecayed), frozen=("backbone/stem/*",))
    model = models.rt_detr().clone(backbone=resnet50())
    augment = (
        data.Sometimes((data.ColorJitter(),)),
        data.ZoomOut(),
        data.IouCrop(probability=0.8),
        data.RandomFlip(),
    )
    experiment = on_coco(model, optimizer, augment, batch_size=16, epochs=72)
    return experiment.override(image_size=640, short_side=None, ema=0.9999)
