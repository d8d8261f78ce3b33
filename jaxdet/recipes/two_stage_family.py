"""Recipes for the R-CNNs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxdet import models
from jaxdet.backbones import Fpn, TinyNet, resnet18
from jaxdet.config import part
from jaxdet.data.record import Record, have_masks
from jaxdet.matching import BalancedSampling, PyramidAnchors
from jaxdet.models import BoxHead, MaskHead, Nms, Rcnn, RoiAlign, Rpn, TopK
from jaxdet.recipes.anchor_family import SHAPES_ANCHORS
from jaxdet.recipes.common import on_1x_schedule, on_light_head, on_shapes
from jaxdet.terminal import note
from jaxdet.training import Experiment

_SMALL_RATE = 3e-3


def faster_rcnn() -> Experiment:
    """A light Faster R-CNN on an ImageNet ResNet-18, for your own small dataset."""
    return on_light_head(_small(Rcnn()), _SMALL_RATE)


def faster_rcnn_tiny() -> Experiment:
    """A small Faster R-CNN, trained from scratch on the built-in shapes."""
    return on_shapes(_tiny(Rcnn()))


def faster_rcnn_coco() -> Experiment:
    """Faster R-CNN on ResNet-50 and FPN, with detectron2's settings for COCO."""
    return _on_coco(Rcnn())


def cascade_rcnn() -> Experiment:
    """A light Cascade R-CNN on an ImageNet ResNet-18, for your own small dataset."""
    return on_light_head(_small(models.cascade_rcnn()), _SMALL_RATE)


def cascade_rcnn_tiny() -> Experiment:
    """A small Cascade R-CNN, trained from scratch on the built-in shapes."""
    return on_shapes(_tiny(models.cascade_rcnn()))


def cascade_rcnn_coco() -> Experiment:
    """Cascade R-CNN on ResNet-50 and FPN, with detectron2's settings for COCO."""
    return _on_coco(models.cascade_rcnn())


def mask_rcnn() -> Experiment:
    """A light Mask R-CNN on an ImageNet ResNet-18, for your own small dataset."""
    masks = MaskHead(RoiAlign(14, samples=1), width=64, depth=2)
    return _for_any_data(on_light_head(_small(Rcnn(masks=masks)), _SMALL_RATE))


def mask_rcnn_tiny() -> Experiment:
    """A small Mask R-CNN, trained from scratch on the built-in shapes."""
    masks = MaskHead(RoiAlign(7, samples=1), width=32, depth=1)
    return _for_any_data(on_shapes(_tiny(Rcnn(masks=masks))))


def mask_rcnn_coco() -> Experiment:
    """Mask R-CNN on ResNet-50 and FPN, with detectron2's settings for COCO."""
    return _on_coco(Rcnn(masks=MaskHead(RoiAlign(14, samples=4, adaptive=True))))


@part
def masks_if_annotated(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    if not experiment.model.needs.masks or have_masks(records):
        return {}
    note("The data has no masks, so the model learns and gives boxes only.")
    return {"model.masks": None}


def _for_any_data(experiment: Experiment) -> Experiment:
    return replace(experiment, rules=(*experiment.rules, masks_if_annotated))


def _small(model: Rcnn) -> Rcnn:
    return model.clone(
        backbone=resnet18(),
        neck=Fpn(extra=1, extend="pool"),
        width=64,
        proposer=_proposer(PyramidAnchors(side=3.0), count=200),
        sampling=BalancedSampling(96, 0.5),
        head=BoxHead((256, 256), per_class=False),
        decode=Nms(0.5, candidates=TopK(1000, above=0.01)),
    )


def _tiny(model: Rcnn) -> Rcnn:
    return model.clone(
        backbone=TinyNet(),
        neck=Fpn(stages=2, extra=0),
        width=32,
        proposer=_proposer(SHAPES_ANCHORS, count=32),
        sampling=BalancedSampling(24, 0.5),
        pooling=RoiAlign(5, samples=1),
        head=BoxHead((128,), per_class=False),
        decode=Nms(0.5, candidates=TopK(100, above=0.01), count=30),
    )


def _proposer(anchors: PyramidAnchors, count: int) -> Rpn:
    return Rpn(
        anchors,
        sampling=BalancedSampling(min(256, 2 * count), 0.5),
        candidates=2 * count,
        count=count,
        training_candidates=2 * count,
        training_count=count,
    )


def _on_coco(model: Rcnn) -> Experiment:
    return on_1x_schedule(
        model.clone(pooling=RoiAlign(samples=4, adaptive=True)), learning_rate=0.02
    )
