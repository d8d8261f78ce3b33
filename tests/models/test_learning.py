"""Each family goes through the trainer, a run folder and `predict`, on wide images."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import jaxdet
from jaxdet import ops
from jaxdet.data import open_dataset
from jaxdet.errors import UserError
from jaxdet.losses import focal_set_loss
from jaxdet.models import Proposals, RefiningHeads, SuppliedProposals, TopK
from jaxdet.training import AdamW, Experiment, Muon, Optax, Sgd
from tests.helpers import (
    CATEGORIES,
    coco_document,
    tiny_deformable,
    tiny_fcos,
    tiny_light_dense,
    write_json,
)
from tests.models.families import FAMILIES, tiny_rcnn

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("optimised")]

BOXES = [(250, 20, 330, 80), (40, 60, 100, 120), (150, 10, 210, 70), (300, 56, 370, 116)]
ADAM = AdamW(learning_rate=5e-3)
CASES = {
    "two-stage": (tiny_deformable(queries=Proposals(4), readout=RefiningHeads()), ADAM),
    "fcos": (tiny_fcos(), Sgd(learning_rate=0.05, clip_norm=1)),
    "light": (tiny_light_dense(), Optax(Muon(), learning_rate=1e-2)),
    "fcos-set": (tiny_fcos(criterion=focal_set_loss(), decode=TopK()), ADAM),
    **{
        name: (FAMILIES[name].clone(width=16), Optax(Muon(), learning_rate=1e-2))
        for name in ("retinanet", "yolo-v3", "centernet", "faster-rcnn")
    },
}


@pytest.fixture(scope="module")
def wide_images(tmp_path_factory):
    """128 x 384, so that the model sees 64 x 192 on a larger canvas."""
    folder = tmp_path_factory.mktemp("wide")
    objects = [
        (i, 0, [x, y, right - x, bottom - y]) for i, (x, y, right, bottom) in enumerate(BOXES)
    ]
    document = coco_document(objects, CATEGORIES[:1], len(BOXES))
    for split in ("train", "val"):
        (folder / split).mkdir()
        for entry, box in zip(document["images"], BOXES, strict=True):
            entry.update(width=384, height=128)
            image = Image.new("RGB", (384, 128))
            ImageDraw.Draw(image).rectangle(box, "red")
            image.save(folder / split / entry["file_name"])
        write_json(folder / "annotations" / f"instances_{split}.json", document)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_off_centre_boxes_are_learned_where_they_are(case, wide_images, tmp_path, use_devices):
    model, optimizer = CASES[case]
    use_devices(1)
    settings = {"image_size": 192, "augment": (), "batch_size": 4, "steps": 250, "evaluations": 1}
    run = jaxdet.train(
        Experiment(model, str(wide_images), optimizer=optimizer, **settings), tmp_path
    )
    found = jaxdet.load(run).predict(wide_images / "val", threshold=0)
    assert ops.iou(np.array([image.boxes[0] for image in found]), np.array(BOXES)).min() > 0.7


def test_fast_rcnn_learns_to_choose_and_correct_supplied_proposals(
    wide_images, tmp_path, use_devices
):
    use_devices(1)
    corners = np.mgrid[0:320:16, 0:80:16].reshape(2, -1).T
    windows = np.hstack([corners, np.add(corners, (84, 56))])
    dataset = open_dataset(wide_images).with_proposals(lambda record: windows)
    model, optimizer = tiny_rcnn(proposer=SuppliedProposals(100), width=16), Optax(Muon(), 1e-2)
    settings = {"image_size": 192, "batch_size": 4, "steps": 300, "evaluations": 1}
    predictor = jaxdet.load(
        jaxdet.train(Experiment(model, dataset, optimizer=optimizer, **settings), tmp_path)
    )
    found = predictor.predict(wide_images / "val", 0, proposals=[windows] * len(BOXES))
    overlaps = ops.iou(np.array([image.boxes[0] for image in found]), np.array(BOXES))
    assert (overlaps > ops.pairwise(ops.iou, np.array(BOXES), windows).max(1)).all()
    assert predictor.evaluate(dataset)["AP50"] == 1
    with pytest.raises(UserError, match="needs `proposals` for each image"):
        predictor.predict(wide_images / "val")
