"""Recipes for the detectors that find keypoints."""

from jaxdet import data
from jaxdet.backbones import BatchNorm, TinyNet, Upsampling, resnet18
from jaxdet.models import CenterNet, CornerNet
from jaxdet.recipes.common import on_light_head, on_shapes
from jaxdet.training import AdamW, Experiment, StepDecay

_AUGMENT = (data.LargeScaleJitter(0.6, 1.4), data.ColorJitter(), data.RandomFlip())


def centernet() -> Experiment:
    """CenterNet on an ImageNet ResNet-18, for your own small dataset."""
    return on_light_head(CenterNet(neck=Upsampling(stages=3, extra=1)), learning_rate=5e-3)


def centernet_tiny() -> Experiment:
    """A small CenterNet, trained from scratch on the built-in shapes."""
    return on_shapes(CenterNet(backbone=TinyNet(), neck=Upsampling(stages=3), width=24))


def centernet_coco() -> Experiment:
    """CenterNet on ResNet-18 with the paper's settings for COCO, but no deformable convolution."""
    schedule = StepDecay(drops=(90 / 140, 120 / 140))
    return Experiment(
        CenterNet(backbone=resnet18().clone(norm=BatchNorm())),
        weights="timm/resnet18.tv_in1k",
        image_size=512,
        augment=_AUGMENT,
        optimizer=AdamW(5e-4, weight_decay=0, clip_norm=0, schedule=schedule),
        batch_size=128,
        epochs=140,
    )


def cornernet() -> Experiment:
    """A light CornerNet on an ImageNet ResNet-18, for your own small dataset."""
    model = CornerNet(backbone=resnet18(), neck=Upsampling(stages=3, extra=1), width=64)
    return on_light_head(model, learning_rate=5e-3)


def cornernet_tiny() -> Experiment:
    """A small CornerNet, trained from scratch on the built-in shapes."""
    return on_shapes(CornerNet(backbone=TinyNet(), neck=Upsampling(stages=2), width=32, corners=30))


def cornernet_coco() -> Experiment:
    """CornerNet on Hourglass-104 from scratch, with the paper's settings for COCO."""
    schedule = StepDecay(drops=(0.9,))
    return Experiment(
        CornerNet(),
        image_size=512,
        augment=_AUGMENT,
        optimizer=AdamW(2.5e-4, weight_decay=0, clip_norm=0, schedule=schedule),
        batch_size=48,
        steps=500_000,
    )
