"""Settings that families share, so that they can be compared."""

from typing import Any

from jaxdet.data import DetrMultiScale, RandomFlip, RandomResize, Transform
from jaxdet.detector import Detector
from jaxdet.training import AdamW, Experiment, Group
from jaxdet.training.optimizer import Optimizer

EARLY_LAYERS = ("backbone/stem/*", "backbone/stage1_*")
MULTI_SCALE = (RandomFlip(), DetrMultiScale())


def on_small_data(model: Detector, learning_rate: float) -> Experiment:
    """For a few hundred images and a model on ResNet-18."""
    return Experiment(
        model=model,
        weights="timm/resnet18.tv_in1k",
        image_size=320,
        augment=(RandomFlip(), RandomResize(smallest=0.8)),
        optimizer=AdamW(
            learning_rate=learning_rate,
            groups=(Group("backbone", ("backbone/*",), rate=0.1),),
            frozen=EARLY_LAYERS,
        ),
        batch_size=4,
        epochs=30,
    )


def on_coco(
    model: Detector, optimizer: Optimizer, augment: tuple[Transform, ...], **length_and_batch: Any
) -> Experiment:
    """The papers' image size, and torchvision's original ResNet-50 weights."""
    return Experiment(
        model=model,
        weights="timm/resnet50.tv_in1k",
        image_size=1333,
        short_side=800,
        augment=augment,
        optimizer=optimizer,
        **length_and_batch,
    )
