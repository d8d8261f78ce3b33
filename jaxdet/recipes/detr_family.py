"""Recipes for DETR. The first line of each docstring is shown by `jaxdet recipes`."""

from jaxdet.backbones import TinyNet
from jaxdet.data import RandomFlip, RandomResize
from jaxdet.models import Detr, EncoderDetr
from jaxdet.training import AdamW, Experiment, Group


def quickstart() -> Experiment:
    """A small encoder-only DETR that learns the built-in shapes in minutes on a CPU."""
    return Experiment(
        model=EncoderDetr(),
        data="shapes",
        image_size=128,
        optimizer=AdamW(learning_rate=2e-3),
        steps=2000,
    )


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
            frozen=("backbone/stem/*", "backbone/stage1_*"),
        ),
        batch_size=4,
        epochs=30,
    )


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
    return quickstart().override({"model": model, "optimizer.learning_rate": 5e-4, "steps": 3000})
