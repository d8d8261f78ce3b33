"""Whole training steps of the papers' models, beside transformers and torchvision.

Both sides start from the same weights, and are checked to give the same loss. The weights are
pretrained, or random where HF_HUB_OFFLINE=1.
"""

import itertools
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import huggingface_hub
import jax
import numpy as np
import torch
import transformers as hf
from flax.traverse_util import unflatten_dict

from benchmarks.common import (
    CLASSES,
    RATIOS,
    SLOTS,
    has_bfloat16_units,
    median_seconds,
    print_header,
    print_row,
    random_boxes,
    ratios,
    seconds,
    tensor,
    torch_device,
)
from benchmarks.pairs import FAMILIES, SSD_SIZE, Pair, imagenet_weights, torchvision_pair
from jaxdet import Experiment, config, ops, parallel, precision, weights
from jaxdet.data.masks import GRID_SIDE
from jaxdet.layers.features import FeatureMap
from jaxdet.structures import Images, Targets
from jaxdet.training import AdamW
from jaxdet.training.state import State
from jaxdet.training.step import Execution, Scalars, train_step

OBJECTS = 7
SMALL, PAPERS = (2, 384, 512), (2, 800, 1216)  # batch, height, width
OPTIMIZER = AdamW(learning_rate=1e-5)


def with_imagenet_backbone(model: hf.PreTrainedModel) -> hf.PreTrainedModel:
    assert not model.model.backbone.model.load_state_dict(imagenet_weights(), strict=False)[0]
    return model


def transformers_pair(
    theirs: hf.PreTrainedModel, images: Images, targets: Targets, inputs: np.ndarray | None = None
) -> Pair:
    with tempfile.TemporaryDirectory() as folder:
        theirs.save_pretrained(folder)
        found = weights.convert(weights.download(folder))
    pixels = tensor(FeatureMap.of(images).values if inputs is None else inputs).permute(0, 3, 1, 2)
    boxes = ops.xyxy_to_cxcywh(targets.boxes / ops.extent(images.sizes))
    labels = [
        {"class_labels": tensor(own_labels[:OBJECTS]).long(), "boxes": tensor(own[:OBJECTS])}
        for own, own_labels in zip(boxes, targets.labels, strict=True)
    ]
    return Pair(
        found.model.clone(dropout=theirs.config.dropout),
        unflatten_dict(found.variables, sep="/"),
        theirs,
        lambda: theirs(pixel_values=pixels, labels=labels).loss,
    )


def detr(images: Images, targets: Targets) -> Pair:
    if huggingface_hub.is_offline_mode():
        settings = hf.DetrConfig(num_labels=CLASSES, dropout=0.0)
        theirs = with_imagenet_backbone(hf.DetrForObjectDetection(settings))
    else:
        theirs = hf.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", dropout=0.0)
    return transformers_pair(theirs, images, targets)


def deformable_detr(images: Images, targets: Targets, dropout: float = 0.0) -> Pair:
    rates = dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), dropout)
    theirs = hf.DeformableDetrForObjectDetection(
        hf.DeformableDetrConfig(num_labels=CLASSES, **rates)
    )
    pair = transformers_pair(with_imagenet_backbone(theirs), images, targets)
    their_weights = {f"criterion.{kind}.class.weight": 1.0 for kind in ("costs", "losses")}
    return pair._replace(ours=config.override(pair.ours, their_weights))


def rt_detr(images: Images, targets: Targets) -> Pair:
    """Always with random weights, whose residual branches are damped as trained ones are."""
    theirs = hf.RTDetrForObjectDetection(hf.RTDetrConfig(num_labels=CLASSES))
    for name, scale in theirs.model.backbone.named_buffers():
        if name.endswith("layer.2.normalization.weight"):
            scale.fill_(0.2)
    for module in theirs.modules():
        # As transformers starts these, the features vanish, and all cells tie for the queries.
        if isinstance(module, torch.nn.BatchNorm2d):
            module.reset_parameters()
        elif isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
    return transformers_pair(theirs, images, targets, images.pixels.astype(np.float32) / 255)


def check_losses(pair: Pair, images: Images, targets: Targets) -> None:
    """DETR's on the last layer alone: transformers changes its network to score the others.

    R-CNNs draw different samples on the two sides. The tests compare them with the samples fixed.
    """
    ours, is_transformer = pair.ours, isinstance(pair.theirs, hf.PreTrainedModel)
    if is_transformer:
        ours = config.override(ours, {"criterion.auxiliary": pair.theirs.config.auxiliary_loss})
    is_sampled = hasattr(pair.theirs, "rpn")
    if is_sampled:
        ours = config.override(ours, {"proposer.candidates": 2000, "proposer.count": 2000})
    pair.theirs.train(not is_transformer)
    loss = jax.jit(partial(ours.apply, train=False, method="loss"))(pair.variables, images, targets)
    tolerance = 0.2 if is_sampled else 1e-2 if torch_device() == "cuda" else 1e-3
    with torch.no_grad():
        np.testing.assert_allclose(loss.total, pair.their_loss().item(), rtol=tolerance)
    if is_transformer:
        pair.theirs.train().config.auxiliary_loss = True


def our_step(pair: Pair, products: str, images: Images, targets: Targets) -> Callable[[], Any]:
    """The trainer's own step."""
    devices, optimizer = parallel.Devices.sharing(1), replace(OPTIMIZER, frozen=pair.frozen)
    state = devices.replicate(State.create(pair.variables, optimizer))
    experiment = Experiment(pair.ours, optimizer=optimizer, steps=1, precision=products)
    scalars = devices.replicate(Scalars.of(experiment))
    execution = Execution.of(experiment, devices)
    step = devices.map(partial(train_step, pair.ours, optimizer, execution), donate=(0,))

    def call() -> Any:
        nonlocal state
        state, report = step(state, scalars, *devices.split((images, targets)))
        assert report.applied.all()
        return state

    return call


def their_steps(pair: Pair) -> dict[str, Callable[[], None]]:
    """With a fused optimiser, and in bfloat16 too where the hardware has it."""
    for name, parameter in pair.theirs.named_parameters():
        parameter.requires_grad_(not re.search(pair.their_frozen, name))
    trainable = [parameter for parameter in pair.theirs.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trainable, OPTIMIZER.learning_rate, fused=True)

    def call(bfloat16: bool) -> None:
        with torch.autocast(torch_device(), torch.bfloat16, enabled=bfloat16):
            loss = pair.their_loss()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trainable, OPTIMIZER.clip_norm)
        optimizer.step()
        trainable[-1].sum().item()  # waits for the device

    calls = {"float32": partial(call, False)}
    if has_bfloat16_units():
        calls["bfloat16"] = partial(call, True)
    return calls


MODELS = {
    "DETR": detr,
    "Deformable DETR": deformable_detr,
    "Deformable DETR, dropout 0.1": partial(deformable_detr, dropout=0.1),
    "RT-DETR": rt_detr,
    **{name: partial(torchvision_pair, name) for name in FAMILIES},
}


def random_batch(rng: np.random.Generator, batch: int, *size: int) -> tuple[Images, Targets]:
    pixels = rng.integers(256, size=(batch, *size, 3), dtype=np.uint8)
    boxes = random_boxes(rng, batch, SLOTS) * np.array(size[::-1] * 2, np.float32)
    valid = np.tile(np.arange(SLOTS) < OBJECTS, (batch, 1))
    labels = rng.integers(CLASSES, size=valid.shape)
    return Images(pixels, np.array([size] * batch)), Targets(boxes, labels, valid)


def time_model(name: str, products: str, images: Images, targets: Targets) -> None:
    if name == "Mask R-CNN":
        shape = (*targets.valid.shape, GRID_SIDE, GRID_SIDE)
        targets = targets._replace(masks=np.full(shape, 255, np.uint8))
    pair = MODELS[name](images, targets)
    pair.theirs.to(torch_device(), memory_format=torch.channels_last)
    check_losses(pair, images, targets)
    calls = {"ours": our_step(pair, products, images, targets), **their_steps(pair)}
    first = seconds(calls["ours"])
    median_seconds(calls, rounds=1, repeats=1)
    times = median_seconds(calls, rounds=3, repeats=2 if torch_device() == "cpu" else 6)
    ours = times.pop("ours")
    print_row(
        name,
        " x ".join(map(str, images.pixels.shape[:3])),
        products,
        f"{first:.0f}",
        f"{1e3 * ours:.0f}",
        *ratios(times, ours),
    )


def configure_peers() -> None:
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    if torch_device() == "cuda":
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")  # TensorFloat-32, which is JAX's default


def run(rng: np.random.Generator, chosen: Callable[[str], bool]) -> None:
    configure_peers()
    columns = "jaxdet's first, s", "jaxdet, ms", *RATIOS
    print_header("Training step", "Batch", "jaxdet's precision", *columns)
    precisions = [precision.FULL] + [precision.HALF] * has_bfloat16_units()
    for shape in [SMALL] if torch_device() == "cpu" else [SMALL, PAPERS]:
        usual, for_ssd = random_batch(rng, *shape), random_batch(rng, shape[0], *SSD_SIZE)
        for name, products in itertools.product(filter(chosen, MODELS), precisions):
            time_model(name, products, *(for_ssd if name == "SSD" else usual))
