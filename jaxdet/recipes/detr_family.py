"""Recipes for the DETR family. The first line of each docstring is shown by `jaxdet recipes`."""

from collections.abc import Sequence
from typing import Any

from jaxdet.backbones import ChannelMapper, TinyNet, resnet18
from jaxdet.config import part
from jaxdet.data import RandomFlip, RandomResize
from jaxdet.data.record import Record
from jaxdet.models import DeformableDetr, Detr, EncoderDetr, Proposals, RefiningHeads
from jaxdet.recipes.common import (
    EARLY_LAYERS,
    MULTI_SCALE,
    echo_if_frozen,
    on_coco,
    on_shapes,
    on_small_data,
)
from jaxdet.training import AdamW, Experiment, Group, StepDecay

_COMPUTE_TO_FINE_TUNE = 8.0


def quickstart() -> Experiment:
    """A small encoder-only DETR that learns the built-in shapes in two minutes on a CPU."""
    return on_shapes(EncoderDetr(), learning_rate=8e-3).override(steps=1000, evaluations=2)


def detr() -> Experiment:
    """DETR-R50, fine-tuned from its COCO checkpoint on a small dataset of your own."""
    return Experiment(
        model=Detr(dropout=0.0),
        weights="facebook/detr-resnet-50",
        image_size=320,
        augment=(RandomFlip(), RandomResize(smallest=0.8)),
        optimizer=AdamW(
            learning_rate=2e-4,
            groups=(
                Group("backbone", ("backbone/*",), rate=0.1),
                Group("classifier", ("*/classifier/*",), rate=10),
            ),
            frozen=EARLY_LAYERS,
        ),
        batch_size=4,
        epochs=30,
        rules=(hurry_if_brief, echo_if_frozen),
    )


@part
def hurry_if_brief(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    """In a few minutes ResNet-50 takes too few steps for even the class head to learn."""
    is_brief = experiment.minutes and (experiment.compute or 0) < _COMPUTE_TO_FINE_TUNE
    has_group = any(group.name == "classifier" for group in experiment.optimizer.groups)
    if not (is_brief and experiment.weights and has_group):
        return {}
    return {"optimizer.frozen": ("backbone/*",), "optimizer.groups.classifier.rate": 50}


def detr_tiny() -> Experiment:
    """A small DETR, trained from scratch on the built-in shapes."""
    model = Detr(
        backbone=TinyNet(),
        width=96,
        heads=4,
        hidden=192,
        encoder_layers=1,
        decoder_layers=2,
        queries=20,
        dropout=0.0,
    )
    return on_shapes(model)


def detr_coco() -> Experiment:
    """DETR-R50 with the paper's settings for COCO."""
    optimizer = AdamW(
        learning_rate=1e-4,
        schedule=StepDecay(drops=(200 / 300,)),
        groups=(Group("backbone", ("backbone/*",), rate=0.1),),
        frozen=EARLY_LAYERS,
    )
    return on_coco(Detr(), optimizer, MULTI_SCALE, batch_size=64, epochs=300)


def deformable_detr() -> Experiment:
    """A light two-stage Deformable DETR on an ImageNet ResNet-18, for your own small dataset."""
    model = DeformableDetr(
        backbone=resnet18(),
        width=128,
        heads=4,
        hidden=512,
        encoder_layers=1,
        decoder_layers=3,
        dropout=0.0,
        queries=Proposals(count=100),
        readout=RefiningHeads(),
    )
    return on_small_data(model, learning_rate=1e-3)


def deformable_detr_tiny() -> Experiment:
    """A small two-stage Deformable DETR, trained from scratch on the built-in shapes."""
    model = DeformableDetr(
        backbone=TinyNet(),
        neck=ChannelMapper(stages=2, extra=0),
        width=64,
        heads=2,
        hidden=128,
        encoder_layers=1,
        decoder_layers=2,
        dropout=0.0,
        queries=Proposals(count=20),
        readout=RefiningHeads(),
    )
    return on_shapes(model)


def deformable_detr_coco() -> Experiment:
    """Plain Deformable DETR on ResNet-50, with the paper's settings for COCO."""
    optimizer = AdamW(
        learning_rate=2e-4,
        schedule=StepDecay(drops=(40 / 50,)),
        groups=(
            Group("backbone", ("backbone/*",), rate=0.1),
            Group("sampling", ("*offsets/*",), rate=0.1),
        ),
        frozen=EARLY_LAYERS,
    )
    return on_coco(DeformableDetr(), optimizer, MULTI_SCALE, batch_size=32, epochs=50)
