import json

import numpy as np
import pytest

import jaxdet
from jaxdet.errors import UserError
from tests.data.test_readers import OBJECT, voc
from tests.evaluation.cases import CLASSES, LVIS_CASES, detection, federated_case, random_case
from tests.helpers import coco_document, recorded, write_image, write_json


@pytest.fixture
def score(tmp_path):
    def run(document, results, **options):
        files = write_json(tmp_path / "truth.json", document), tmp_path / "results.json"
        return jaxdet.score(files[0], write_json(files[1], results), **options)

    return run


def devkit(document, results, category, threshold):
    """The development kit's loop, with crowds as its difficult objects."""
    objects = [a for a in document["annotations"] if a["category_id"] == category]
    taken, outcomes = set(), []

    def overlap(a, b):
        sides = [min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]) + 1 for i in (0, 1)]
        shared = max(sides[0], 0) * max(sides[1], 0)
        return shared / ((a[2] + 1) * (a[3] + 1) + (b[2] + 1) * (b[3] + 1) - shared)

    for found in sorted(results, key=lambda found: -found["score"]):
        if found["category_id"] == category:
            rivals = [a for a in objects if a["image_id"] == found["image_id"]]
            best = max(rivals, key=lambda a: overlap(a["bbox"], found["bbox"]), default=None)
            if not best or overlap(best["bbox"], found["bbox"]) < threshold:
                outcomes.append(False)
            elif not best["iscrowd"]:
                outcomes.append(best["id"] not in taken)
                taken.add(best["id"])
    hits, count = np.cumsum(outcomes), sum(not a["iscrowd"] for a in objects)
    precision = hits / np.arange(1, len(hits) + 1)
    return {
        "voc07": np.mean([precision[10 * hits >= n * count].max(initial=0) for n in range(11)]),
        "voc12": sum(precision[hits >= n].max(initial=0) for n in range(1, count + 1)) / count,
    }


@pytest.mark.parametrize("protocol", ["voc07", "voc12"])
@pytest.mark.parametrize(("seed", "iou"), [(0, 0.5), (1, 0.3), (2, 0.75)])
def test_voc_agrees_with_the_development_kit(score, protocol, seed, iou):
    case = random_case(seed)
    expected = [devkit(*case, category["id"], iou)[protocol] for category in CLASSES]
    found = score(*case, protocol=protocol, iou=iou)
    assert list(found.per_class.values()) == pytest.approx(expected) and min(expected) > 0
    assert found["AP"] == found[f"AP{round(100 * iou)}"] == pytest.approx(np.mean(expected))
    assert (found.to_json()["protocol"], found.to_json()["iou"]) == (protocol, iou)


def test_padillas_published_example(real_data, tmp_path, jaxdet_command):
    folder = real_data / "eval_voc_padilla7"
    results = [
        detection(int(file.stem), 1, list(map(float, box)), float(confidence))
        for file in sorted((folder / "detections").iterdir())
        for _, confidence, *box in map(str.split, file.read_text().splitlines())
    ]
    files = f"xywh:{folder / 'groundtruths'}", write_json(tmp_path / "results.json", results)
    for protocol, expected in {"voc12": 0.245687, "VOC07": 0.268398}.items():
        _, out, _ = jaxdet_command("score", *files, "--protocol", protocol, "--iou", 0.3, "--json")
        assert json.loads(out)["AP"] == pytest.approx(expected, abs=1e-6)


def test_the_last_pixel_of_voc_files_counts_once(tmp_path):
    """The object is 20 by 10 pixels, so the left half of it has an IoU of exactly a half."""
    truth = voc(voc(tmp_path / "voc"), OBJECT.replace("<difficult>0", "<difficult>1"), "b")
    for width, expected in {10: 1, 9.9: 0}.items():
        found = [
            {"file_name": name, "category": "green", "bbox": [10, 5, side, 10], "score": score}
            for name, side, score in (("b.jpg", 20, 0.9), ("b.jpg", 20, 0.8), ("a.jpg", width, 0.5))
        ]
        results = write_json(tmp_path / "found.json", found)
        assert jaxdet.score(truth, results, protocol="voc07")["AP"] == expected


def test_voc_without_truth_or_detections_and_with_a_limit(score):
    box, elsewhere = [2, 2, 10, 10], [25, 5, 10, 10]
    one = coco_document([(0, 7, box)])
    assert score(one, [], protocol="voc07").per_class == {"red": None, "green": 0, "blue": None}
    assert score(coco_document([]), [detection(0, 7, box)], protocol="voc12")["AP"] is None
    results = [detection(0, 7, box, 0.5), detection(0, 7, elsewhere)]
    assert score(one, results, protocol="voc12")["AP"] == 0.5
    assert score(one, results, protocol="voc12", max_detections=1)["AP"] == 0


@pytest.mark.parametrize("index", range(len(LVIS_CASES)))
def test_lvis_agrees_with_its_package(score, index):
    (seed, limit), expected = LVIS_CASES[index], recorded("lvis")["cases"][index]
    found = score(*federated_case(seed), protocol="lvis", max_detections=limit)
    assert list(found.figures)[6:10] == ["APr", "APc", "APf", f"AR{limit}"]
    assert list(found.figures.values()) == pytest.approx(list(expected.values()), abs=1e-12)


def test_lvis_needs_its_labels(score):
    with pytest.raises(UserError, match="neg_category_ids"):
        score(*random_case(0), protocol="lvis")


def test_a_group_of_open_images_counts_once(tmp_path):
    write_image(tmp_path / "data/a.jpg", 100, 100)
    (tmp_path / "data/boxes.csv").write_text(
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n"
        "a,cow,1,0.0,0.2,0.0,0.2,0\na,cow,1,0.5,1.0,0.5,1.0,1\n"
    )
    single, inside = detection("a", 1, [0, 0, 20, 20], 0.1), detection("a", 1, [60, 60, 9, 9])

    def ap(*results):
        file = write_json(tmp_path / "results.json", results)
        return jaxdet.score(tmp_path / "data", file, protocol="openimages")["AP"]

    assert ap(single) == ap(inside) == pytest.approx(0.5, abs=0.005)
    assert ap(single, inside, inside, inside) == pytest.approx(1)


@pytest.mark.parametrize("options", [{"protocol": "voc"}, {"iou": 50}, {"max_detections": 0}])
def test_impossible_rules_are_refused(score, options):
    with pytest.raises(UserError, match=r"voc07|at most 1|from 1"):
        score(*random_case(0), **options)
