import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import jaxdet
from jaxdet.errors import UserError
from tests.data.test_readers import OBJECT, voc
from tests.helpers import CATEGORIES, coco_document, write_json

BOX, ELSEWHERE = [2, 2, 10, 10], [25, 5, 10, 10]


def detection(image, category, box, score=0.9):
    return {"image_id": image, "category_id": category, "bbox": box, "score": score}


@pytest.fixture
def score(tmp_path):
    def run(objects, results, images=2):
        truth = write_json(tmp_path / "truth.json", coco_document(objects, images=images))
        return jaxdet.score(truth, write_json(tmp_path / "results.json", results))

    return run


def test_annotation_image_and_category_zero_count(score):
    assert score([(0, 0, BOX)], [detection(0, 0, BOX)])["AP"] == pytest.approx(1)


def test_missing_predictions(score):
    objects = [(0, 7, BOX), (1, 7, BOX)]
    half = score(objects, [detection(0, 7, BOX), detection(0, 0, BOX)])
    assert half["AP"] == pytest.approx(51 / 101)
    assert (
        half.per_class == {"red": None, "green": half["AP"], "blue": None} and half["APl"] is None
    )
    assert score(objects, [])["AP"] == 0
    assert score([], [detection(0, 7, BOX)])["AP"] is None


def test_detections_inside_a_crowd_are_ignored(score):
    objects = [(0, 7, BOX), (0, 7, [20, 0, 20, 20], {"iscrowd": 1})]
    results = [detection(0, 7, ELSEWHERE, 0.99), detection(0, 7, BOX)]
    assert score(objects, results)["AP"] == pytest.approx(1)
    assert score(objects[:1], results)["AP"] == pytest.approx(0.5)


def test_difficult_objects_are_neither_needed_nor_wrong(tmp_path):
    hard = OBJECT.replace("<difficult>0", "<difficult>1")
    truth = voc(voc(voc(tmp_path / "voc"), hard, "b"), hard, "c")
    found = [
        {"file_name": name, "category": "Green", "bbox": [10, 5, 20, 10], "score": score}
        for name, score in (("b.jpg", 0.9), ("a.jpg", 0.5))
    ]
    assert jaxdet.score(truth, write_json(tmp_path / "found.json", found))["AP"] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_pycocotools(score, seed):
    rng, objects, results = np.random.default_rng(seed), [], []
    for _ in range(150):
        image, category = int(rng.integers(12)), CATEGORIES[rng.integers(3)]["id"]
        box = rng.uniform([-5, -5, 5, 5], [200, 200, 150, 150])
        fields = {"area": box[2] * box[3] * 0.7, "iscrowd": int(rng.random() < 0.1)}
        objects.append((image, category, box.tolist(), fields))
        for _ in range(rng.integers(3)):
            near = box + rng.normal(0, 0.08, 4) * np.tile(box[2:], 2)
            results.append(detection(image, category, near.tolist(), round(rng.random(), 1)))
    truth = COCO()
    truth.dataset = coco_document(objects, images=12) | {"info": {}}
    for annotation in truth.dataset["annotations"]:
        annotation["id"] += 1  # pycocotools miscounts the id 0
    truth.createIndex()
    found = score(objects, results, images=12)
    oracle = COCOeval(truth, truth.loadRes(results), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    np.testing.assert_allclose(list(found.figures.values()), oracle.stats, atol=1e-12)
    per_class = oracle.eval["precision"][..., 0, -1].mean((0, 1))
    np.testing.assert_allclose(list(found.per_class.values()), per_class, atol=1e-12)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([detection(9, 7, BOX)], r"results.json: results\[0\]: the image '9'"),
        ([detection(0, 7, BOX), detection(0, 1, BOX)], r"results\[1\]: category 1"),
        ([detection(0, 7, BOX, float("nan"))], "score must be a finite"),
        ([{"image_id": 0, "category_id": 7, "bbox": BOX}], "'score' is missing"),
        ([detection(0, 7, BOX) | {"category": "dog"}], "none of its classes"),
        ({"boxes": []}, "must be a list"),
    ],
)
def test_bad_results_are_named(score, results, message):
    with pytest.raises(UserError, match=message):
        score([(0, 7, BOX)], results)


def test_cocoapis_own_example(real_data, jaxdet_command):
    folder = real_data / "eval_coco_fakebbox100"
    files = (
        folder / "instances_val2014_100.json",
        folder / "instances_val2014_fakebbox100_results.json",
    )
    status, out, _ = jaxdet_command("score", *files, "--json")
    expected = json.loads((folder / "expected.json").read_text())["stats"]
    assert status == 0
    assert {name: json.loads(out)[name] for name in expected} == pytest.approx(expected, abs=1e-12)
