import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import jaxdet
from jaxdet.errors import UserError
from tests.data.test_readers import OBJECT, voc
from tests.evaluation.cases import detection, random_case
from tests.helpers import coco_document, write_json

BOX, ELSEWHERE = [2, 2, 10, 10], [25, 5, 10, 10]


@pytest.fixture
def score(tmp_path):
    def run(objects, results, images=2, **options):
        truth = write_json(tmp_path / "truth.json", coco_document(objects, images=images))
        return jaxdet.score(truth, write_json(tmp_path / "results.json", results), **options)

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


@pytest.mark.parametrize(("seed", "limit", "iou"), [(0, 100, None), (1, 100, None), (2, 2, 0.3)])
def test_agrees_with_pycocotools(tmp_path, seed, limit, iou):
    truth, (truth.dataset, results) = COCO(), random_case(seed)
    truth.createIndex()
    files = write_json(tmp_path / "a.json", truth.dataset), write_json(tmp_path / "b.json", results)
    found = jaxdet.score(*files, iou=iou, max_detections=limit)
    oracle = COCOeval(truth, truth.loadRes(results), "bbox")
    if iou:
        oracle.params.iouThrs, oracle.params.maxDets = np.array([iou]), [1, limit]
    oracle.evaluate(), oracle.accumulate()
    per_class = oracle.eval["precision"][..., 0, -1].mean((0, 1))
    np.testing.assert_allclose(list(found.per_class.values()), per_class, atol=1e-12)
    if iou:
        recalls = oracle.eval["recall"][:, :, 0].mean((0, 1))
        figures = [found[name] for name in ("AP", "AR1", "AR2")]
        assert (
            figures == pytest.approx([per_class.mean(), *recalls]) and "AR10" not in found.figures
        )
    else:
        oracle.summarize()
        np.testing.assert_allclose(list(found.figures.values()), oracle.stats, atol=1e-12)


def test_the_detection_limit_is_for_each_image_and_class(score):
    objects = [(0, category, [20 * n, 0, 10, 10]) for n in range(150) for category in (0, 7)]
    results = [detection(*each) for each in objects]
    assert score(objects, results)["AR100"] == pytest.approx(100 / 150)
    found = score(objects, results, max_detections=150)
    assert (found["AP"], found["AR150"], found["AR10"]) == pytest.approx((1, 1, 10 / 150))


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([detection(9, 7, BOX)], r"results.json: results\[0\]: the image '9'"),
        ([detection(0, 7, BOX), detection(0, 1, BOX)], r"results\[1\]: category 1"),
        ([detection(0, 7, BOX, float("nan"))], "score must be a finite"),
        ([{"image_id": 0, "category_id": 7, "bbox": BOX}], r"results\[0\]: .* `score`"),
        ([detection(0, 7, BOX) | {"category": "dog"}], "none of its classes"),
        ([{"category_id": 7, "bbox": BOX, "score": 1}], "'image_id' is missing"),
        ([detection(0, 7, BOX[1:])], "A bbox is 4"),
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
