"""Tiny models and datasets."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image, ImageDraw

from jaxdet import parallel, weights
from jaxdet.backbones import ChannelMapper, Fpn, HybridEncoder, PathAggregation, TinyNet
from jaxdet.losses import varifocal_set_loss
from jaxdet.models import (
    ContrastiveDenoising,
    DeformableDetr,
    Denoising,
    Detr,
    DnDetr,
    EncoderDetr,
    EncoderQueries,
    Fcos,
    LearnedAnchors,
    LearnedQueries,
    LightDense,
    MixedQueries,
    Nms,
    SeparateBoxHeads,
    SharedBoxHeads,
    TopK,
    VotingNms,
)
from jaxdet.structures import Images, Targets
from jaxdet.training import AdamW, Experiment

CATEGORIES = [{"id": 0, "name": "red"}, {"id": 7, "name": "green"}, {"id": 2905442, "name": "blue"}]
TINY_BACKBONE = TinyNet(widths=(8, 8, 16), depths=(0, 0, 0))
TINY_ENCODER_DETR = EncoderDetr(
    backbone=TINY_BACKBONE, width=16, hidden=16, encoder_layers=1, decode=TopK(10)
)


def tiny_detr(**changes):
    sizes = {"width": 16, "heads": 2, "hidden": 16, "encoder_layers": 1, "decoder_layers": 2}
    settings = {"num_classes": 3, "backbone": TINY_BACKBONE, "queries": 10, "dropout": 0.0}
    return Detr(**sizes | settings | changes)


def tiny_deformable(**changes):
    sizes = {
        "width": 16,
        "heads": 2,
        "points": 2,
        "hidden": 16,
        "encoder_layers": 1,
        "decoder_layers": 2,
    }
    parts = {
        "backbone": TINY_BACKBONE,
        "neck": ChannelMapper(stages=1),
        "queries": LearnedQueries(10),
    }
    return DeformableDetr(**sizes | parts | {"num_classes": 3, "dropout": 0.0} | changes)


def tiny_dino(**changes):
    parts = {
        "queries": MixedQueries(10),
        "readout": SharedBoxHeads(),
        "extras": (ContrastiveDenoising(count=8),),
    }
    return tiny_deformable(**parts | changes)


def tiny_rt_detr(**changes):
    parts = {
        "neck": HybridEncoder(stages=2, heads=2, hidden=16, expansion=0.5, depth=1),
        "encoder_layers": 0,
        "queries": EncoderQueries(10),
        "readout": SeparateBoxHeads(),
        "criterion": varifocal_set_loss(),
    }
    return tiny_dino(**parts | changes)


def tiny_dn_detr(**changes):
    sizes = {"width": 16, "heads": 2, "hidden": 16, "encoder_layers": 1, "decoder_layers": 2}
    parts = {
        "backbone": TINY_BACKBONE,
        "queries": LearnedAnchors(10),
        "extras": (Denoising(count=8),),
    }
    return DnDetr(**sizes | parts | {"num_classes": 3, "decode": TopK(20)} | changes)


def tiny_fcos(**changes):
    parts = {"backbone": TINY_BACKBONE, "neck": Fpn(stages=2, extra=1), "decode": Nms(count=20)}
    return Fcos(**parts | {"num_classes": 3, "width": 16, "depth": 1} | changes)


def tiny_light_dense(**changes):
    neck = PathAggregation(stages=3, extra=1, depth=1, finest=4)
    parts = {"backbone": TINY_BACKBONE, "neck": neck, "decode": VotingNms(count=20)}
    return LightDense(**parts | {"num_classes": 3, "width": 16} | changes)


def recorded(name):
    return json.loads((Path(__file__).parent / "fixtures" / f"{name}.json").read_text())


def tiny_experiment(data):
    return Experiment(
        model=TINY_ENCODER_DETR,
        data=str(data),
        image_size=32,
        optimizer=AdamW(learning_rate=1e-3),
        batch_size=4,
        steps=6,
        evaluations=2,
        log_every=1,
        checkpoints=1,
    )


def variables_of(model, seed=0):
    return weights.initial_variables(model, (), None, seed)


def random_boxes(rng, shape, side=1.0):
    corner = rng.uniform(0, 0.6, (*shape, 2))
    return (
        side * np.concatenate([corner, corner + rng.uniform(0.1, 0.4, (*shape, 2))], -1)
    ).astype(np.float32)


def random_batch(counts, side=32, slots=16, seed=0):
    rng, batch = np.random.default_rng(seed), len(counts)
    pixels = rng.integers(256, size=(batch, side, side, 3), dtype=np.uint8)
    labels = rng.integers(3, size=(batch, slots), dtype=np.int32)
    valid = np.arange(slots) < np.array(counts)[:, None]
    images = Images(pixels, np.full((batch, 2), side, np.int32))
    return images, Targets(random_boxes(rng, (batch, slots), side), labels, valid)


def assert_trees_close(a, b, **tolerance):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, **tolerance), a, b)


def write_image(path, width=40, height=20, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (width, height), "grey").save(path, **options)
    return path


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def coco_document(objects, categories=CATEGORIES, images=1):
    """`objects` are (image id, category id, xywh), and optionally a dict of more fields."""
    return {
        "images": [
            {"id": i, "file_name": f"{i}.png", "width": 40, "height": 20} for i in range(images)
        ],
        "categories": categories,
        "annotations": [
            {"id": id, "image_id": image, "category_id": category, "bbox": box, **dict(*more)}
            for id, (image, category, box, *more) in enumerate(objects)
        ],
    }


def write_scenes(folder, train=12, val=21, categories=CATEGORIES):
    """A COCO folder of coloured rectangles on 60x40 images, some of them empty."""
    rng = np.random.default_rng(0)
    for split, count in {"train": train, "val": val}.items():
        (folder / split).mkdir(parents=True)
        objects = []
        for index in range(count):
            image = Image.fromarray(rng.integers(60, size=(40, 60, 3), dtype=np.uint8))
            for label in rng.integers(3, size=index % 4):
                x, y, width, height = rng.integers([0, 0, 10, 10], [40, 20, 20, 20]).tolist()
                ImageDraw.Draw(image).rectangle(
                    (x, y, x + width - 1, y + height - 1), CATEGORIES[label]["name"]
                )
                objects.append((index, categories[label]["id"], [x, y, width, height]))
            image.save(folder / split / f"{index}.png")
        document = coco_document(objects, categories, count)
        for entry in document["images"]:
            entry.update(width=60, height=40)
        write_json(folder / "annotations" / f"instances_{split}.json", document)
    return folder


def first_devices(count):
    if jax.device_count() < count:
        pytest.skip(f"needs {count} devices")
    return parallel.Devices(tuple(jax.devices()[:count]))
