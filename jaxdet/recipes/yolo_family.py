"""Recipes for YOLO."""

from jaxdet import data
from jaxdet.backbones import CspNet, CspPan, resnet18
from jaxdet.config import override
from jaxdet.losses import DualLoss
from jaxdet.models import DualHead, Yolo
from jaxdet.recipes.common import on_light_head, on_shapes
from jaxdet.training import Experiment, Group, LinearDecay, Sgd


def yolo() -> Experiment:
    """YOLO without NMS on an ImageNet ResNet-18, for your own small dataset."""
    model = Yolo(backbone=resnet18(), width=64, head=DualHead(depth=1))
    return on_light_head(model, learning_rate=5e-3)


def yolo_tiny() -> Experiment:
    """A small YOLO without NMS, trained from scratch on the built-in shapes."""
    backbone = CspNet(widths=(16, 32, 64), depths=(0, 1, 1))
    head = DualHead(depth=1, bins=8)
    return on_shapes(Yolo(backbone=backbone, neck=CspPan(stages=2), width=32, head=head))


def yolo_coco() -> Experiment:
    """A YOLO of size S from scratch, with YOLOv10's settings for COCO."""
    epochs, batch_size, usual = 500, 256, DualLoss()
    # The published rate and clipping are for a loss that sums over the batch.
    names = "class_weight", "overlap_weight", "distribution_weight"
    criterion = override(usual, {name: batch_size * getattr(usual, name) for name in names})
    undecayed = Group("norms_and_biases", ("*/bias", "*/scale"), decay=0)
    schedule = LinearDecay(warmup=3 / epochs)
    augment = (
        data.Until((data.Mosaic(),), progress=1 - 10 / epochs),
        data.LargeScaleJitter(0.5, 1.5),
        data.ColorJitter(),
        data.RandomFlip(),
    )
    return Experiment(
        Yolo(head=DualHead(criterion=criterion)),
        image_size=640,
        augment=augment,
        optimizer=Sgd(0.01, 5e-4, 10.0, 0.937, schedule, (undecayed,)),
        batch_size=batch_size,
        epochs=epochs,
        ema=0.9999,
    )
