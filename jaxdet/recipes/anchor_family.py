"""Recipes for the dense detectors that correct anchors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdet import config, data
from jaxdet.backbones import Extras, Fpn, TinyNet, resnet18
from jaxdet.config import part
from jaxdet.data.record import Record
from jaxdet.losses import DeltaLoss, DenseLoss, FocalLoss
from jaxdet.matching import Anchors, IouThresholds, PyramidAnchors, fit_anchors
from jaxdet.models import Nms, RetinaNet, Ssd
from jaxdet.ops.boxes import sides
from jaxdet.recipes.common import on_1x_schedule, on_light_head, on_shapes
from jaxdet.training import Experiment, Sgd, StepDecay

SHAPES_ANCHORS = PyramidAnchors(side=1.75, scales=2, ratios=(1.0,))
_SMALL_ANCHORS = PyramidAnchors(side=2.5, scales=2)
_SMALL_RETINANET = RetinaNet(
    normed=True,
    anchors=_SMALL_ANCHORS,
    criterion=DenseLoss(IouThresholds(), (FocalLoss(1.0), DeltaLoss())),
    decode=Nms(0.5),
)


def retinanet() -> Experiment:
    """A light RetinaNet on an ImageNet ResNet-18, for your own small dataset."""
    model = _SMALL_RETINANET.clone(backbone=resnet18(), neck=Fpn(extra=1), width=64, depth=2)
    return on_light_head(model, learning_rate=5e-3)


def retinanet_tiny() -> Experiment:
    """A small RetinaNet, trained from scratch on the built-in shapes."""
    model = _SMALL_RETINANET.clone(backbone=TinyNet(), neck=Fpn(stages=2, extra=0), width=64)
    return on_shapes(model.clone(anchors=SHAPES_ANCHORS, depth=1))


def retinanet_coco() -> Experiment:
    """RetinaNet on ResNet-50, with detectron2's settings for COCO."""
    return on_1x_schedule(RetinaNet(), learning_rate=0.01)


def ssd() -> Experiment:
    """SSD on an ImageNet ResNet-18, for your own small dataset."""
    model = Ssd(backbone=resnet18(), neck=Extras(extra=1), anchors=_SMALL_ANCHORS, decode=Nms(0.45))
    return on_light_head(model, learning_rate=1e-3)


def ssd_tiny() -> Experiment:
    """A small SSD, trained from scratch on the built-in shapes."""
    neck = Extras(stages=2, extra=0)
    return on_shapes(Ssd(backbone=TinyNet(), neck=neck, anchors=SHAPES_ANCHORS, decode=Nms(0.45)))


def ssd_coco() -> Experiment:
    """SSD300 on VGG-16, with torchvision's settings for COCO."""
    epochs, batch_size = 120, 32
    warmup = 1000 * batch_size / (epochs * 117_266)
    schedule = StepDecay(drops=(80 / epochs, 110 / epochs), warmup=warmup)
    colours = data.Sometimes((data.ColorJitter(),))
    return Experiment(
        Ssd(),
        weights="timm/vgg16.tv_in1k",
        image_size=300,
        augment=(colours, data.ZoomOut(), data.IouCrop(), data.RandomFlip()),
        optimizer=Sgd(0.002, 5e-4, schedule=schedule, frozen=("backbone/stage1_*",)),
        batch_size=batch_size,
        epochs=epochs,
    )


@part
def anchors_for_the_objects(
    experiment: Experiment, records: Sequence[Record], count: int = 12
) -> dict[str, Any]:
    """Replaces the model's anchors by `count` shapes fitted to the training boxes."""
    sizing = experiment.sizing
    sizes = [
        sides(record.for_training.boxes) * np.divide(sizing.resized(record.size), record.size)[::-1]  # type: ignore[arg-type]
        for record in records
    ]
    paths = [
        path for path, node in config.walk(experiment.model, "model") if isinstance(node, Anchors)
    ]
    config.require(bool(paths), f"{type(experiment.model).__name__} has no anchors to fit.")
    return dict.fromkeys(paths, fit_anchors(np.concatenate(sizes), count))
