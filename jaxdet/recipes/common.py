"""Settings that families share, so that they can be compared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxdet.config import part
from jaxdet.data import DetrMultiScale, LargeScaleJitter, RandomFlip, RandomResize, Transform
from jaxdet.data.record import Record
from jaxdet.detector import Detector
from jaxdet.training import AdamW, Experiment, Group, LinearDecay, Muon, Optax, Sgd, StepDecay
from jaxdet.training.optimizer import Optimizer

EARLY_LAYERS = ("backbone/stem/*", "backbone/stage1_*")
MULTI_SCALE = (RandomFlip(), DetrMultiScale())

_BACKBONE, _BACKBONE_RATE = ("backbone/*",), 1e-4
_COMPUTE_TO_THAW, _BRIEF_COMPUTE = 60.0, 4.0


def on_shapes(model: Detector, learning_rate: float = 3e-3) -> Experiment:
    """For a tiny model, from scratch."""
    optimizer = Optax(Muon(), learning_rate, weight_decay=0.02)
    return Experiment(model, data="shapes", image_size=128, optimizer=optimizer, steps=2000)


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


def on_frozen_backbone(model: Detector, learning_rate: float) -> Experiment:
    """As `on_small_data`, but on a small budget ResNet-18 only supplies features, which echo."""
    optimizer = Optax(
        Muon(adam_for=_BACKBONE),
        learning_rate,
        weight_decay=0.03,
        schedule=LinearDecay(),
        groups=(Group("backbone", _BACKBONE, rate=_BACKBONE_RATE / learning_rate),),
        frozen=_BACKBONE,
    )
    rules = (thaw_if_affordable, echo_if_frozen)
    return replace(on_small_data(model, learning_rate), optimizer=optimizer, rules=rules)


def on_light_head(model: Detector, learning_rate: float) -> Experiment:
    """As `on_frozen_backbone`, but the backbone trains on all but the briefest budget."""
    experiment = on_frozen_backbone(model, learning_rate)
    augment = RandomFlip(), LargeScaleJitter(0.85, 1.15)
    return replace(experiment, augment=augment, rules=(thaw_unless_brief, *experiment.rules))


@part
def thaw_unless_brief(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    """A light head gains more from features that learn than from more steps."""
    is_brief = (experiment.compute or _BRIEF_COMPUTE) < _BRIEF_COMPUTE
    return {} if is_brief else {"optimizer.frozen": EARLY_LAYERS}


@part
def thaw_if_affordable(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    if not experiment.weights:
        return {"optimizer.frozen": (), "optimizer.groups": ()}
    is_affordable = (experiment.compute or 0) >= _COMPUTE_TO_THAW
    return {"optimizer.frozen": EARLY_LAYERS} if is_affordable else {}


@part
def echo_if_frozen(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    return {"echo": 4} if set(_BACKBONE) <= set(experiment.optimizer.frozen) else {}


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


def on_1x_schedule(model: Detector, learning_rate: float) -> Experiment:
    """detectron2's 90,000 steps of COCO."""
    steps = 90_000
    schedule = StepDecay(drops=(60_000 / steps, 80_000 / steps), warmup=1000 / steps)
    optimizer = Sgd(learning_rate, schedule=schedule, frozen=EARLY_LAYERS)
    augment = RandomFlip(), RandomResize(smallest=640 / 800)
    return on_coco(model, optimizer, augment, batch_size=16, steps=steps)
