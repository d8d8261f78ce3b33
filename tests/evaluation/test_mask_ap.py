import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import jaxdet
from jaxdet.data import open_dataset, write_coco
from jaxdet.evaluation import Prediction, Protocol, Results
from jaxdet.inference.seams import merge
from tests.helpers import write_json

SHAPES = open_dataset("shapes")


def noisy_prediction(record, rng):
    boxes = (record.boxes + rng.normal(0, 1, record.boxes.shape)).clip(0, 128)
    grids = record.mask_grids()[:, ::2, ::2] / 255
    scores = rng.random(len(boxes))
    return Prediction(boxes, scores, record.labels, SHAPES.classes, None, None, grids, record.size)


def test_mask_ap_is_pycocotools_from_predictions_and_from_their_file(tmp_path):
    split, rng = SHAPES.split().spread(30), np.random.default_rng(0)
    write_coco(type(SHAPES)("few", SHAPES.classes, {"val": split}), tmp_path / "truth")
    predictions = [noisy_prediction(record, rng) for record in split.records]
    rows = [
        row | {"image_id": record.id}
        for record, found in zip(split.records, predictions, strict=True)
        for row in found.to_json(record.file_name)
    ]
    results = write_json(tmp_path / "results.json", rows)

    truth = COCO(tmp_path / "truth/annotations/instances_val.json")
    boxless = [{k: v for k, v in r.items() if k != "bbox"} for r in json.loads(results.read_text())]
    evaluation = COCOeval(truth, truth.loadRes(boxless), "segm")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    direct = Protocol().score(split, SHAPES.classes, Results.of(predictions, SHAPES.classes))
    for scores in (direct, jaxdet.score(tmp_path / "truth", results)):
        found = [scores[f"mask_AP{suffix}"] for suffix in ("", "50", "75", "s", "m")]
        assert found == pytest.approx(evaluation.stats[:5]) and 0.3 < found[0] != scores["AP"]


def whole_boxes(*boxes, size):
    count, grids = len(boxes), np.ones((len(boxes), 8, 8))
    grids[:, 4:] = 0
    columns = np.array(boxes, float).reshape(-1, 4), np.ones(count), np.zeros(count, int)
    return Prediction(*columns, SHAPES.classes, Image.new("RGB", size[::-1]), None, grids, size)


def test_an_object_cut_by_tiles_has_one_mask_which_is_drawn():
    views = np.array([(0, 0, 700, 400), (0, 0, 400, 400), (300, 0, 700, 400)])
    pieces = [whole_boxes(box, size=(400, 400)) for box in ((90, 40, 400, 120), (0, 40, 310, 120))]
    found = merge([whole_boxes(size=(400, 700)), *pieces], views)
    wanted = np.zeros((1, 400, 700), bool)
    wanted[0, 40:80, 90:610] = True
    np.testing.assert_array_equal(found.masks, wanted)
    picture = np.asarray(found.draw())
    assert picture[60, 350].any() and not picture[100, 350].any()
