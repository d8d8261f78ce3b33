import json
from html.parser import HTMLParser

import jax
import numpy as np
import pytest

import jaxdet
from jaxdet.analysis import advice
from jaxdet.evaluation.curves import Curve
from jaxdet.structures import GLANCES
from tests import helpers
from tests.evaluation.cases import detection, random_case
from tests.helpers import CATEGORIES, coco_document, write_image, write_json

MARKUP = '<img src=x onerror="alert(1)">&amp;</svg>$_$'


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def drawn(self, kind):
        return self.tags.count(("g", {"class": kind}))


@pytest.fixture
def analyze(tmp_path):
    def run(document, results, page=False, **options):
        truth = write_json(tmp_path / "data/truth.json", document)
        found = write_json(tmp_path / "results.json", results)
        return jaxdet.analyze(found, truth, page and tmp_path / "page.html", **options)

    return run


def box(place):
    return [20 * place, 0, 10, 10]


def one_of_each(categories=CATEGORIES):
    """Four hits, then errors of each kind. A crowd and a difficult object draw no blame."""
    objects = [(0, 7, box(place)) for place in range(7)] + [(0, 0, box(7))]
    objects += [(0, 7, box(8), {"iscrowd": 1}), (0, 7, box(9), {"difficult": 1})]
    results = [
        detection(0, 7, box(0), 0.95),
        detection(0, 7, box(0), 0.9),
        detection(0, 0, box(4), 0.85),
        detection(0, 7, [106, 0, 10, 10], 0.8),
        detection(1, 7, box(0), 0.75),
        *(detection(0, 7, box(place), 0.6) for place in (1, 2, 3, 8, 9)),
        detection(0, 0, box(7), 0.6),
        *[detection(1, 0, box(0), 0.1)] * 3,
    ]
    return coco_document(objects, categories, images=2), results


def test_each_error_is_named_and_counted(analyze):
    findings = analyze(*one_of_each())
    counts = {name: error.number for name, error in findings.errors.items() if error.number}
    assert counts == {
        "wrong class": 1,
        "badly placed": 1,
        "duplicate": 1,
        "background": 4,
        "missed": 1,
    }
    assert findings.pooled.best() == pytest.approx((0.6, 5 / 9, 5 / 8, 10 / 17))
    assert findings.confusion.tolist() == [[1, 0, 0, 0], [1, 4, 0, 2], [0, 0, 0, 0], [0, 3, 0, 0]]
    assert findings.worst_images(5) == [0, 1]
    assert findings.overlaps[:5] == pytest.approx([1, 1, 0, 0.25, 0])
    first = advice.what_to_fix(findings)[0]
    assert first.fault == "Classes are mixed up" and "green taken for red (1)" in first.evidence


@pytest.mark.parametrize("seed", range(2))
def test_curves_and_thresholds_agree_with_scoring(analyze, tmp_path, seed):
    document, results = random_case(seed)
    findings = analyze(document, results)
    files = tmp_path / "data/truth.json", tmp_path / "results.json"
    assert findings.scores == jaxdet.score(*files)
    kept = write_json(
        tmp_path / "kept.json", [r for r in results if r["score"] >= findings.threshold]
    )
    recalls = [c.hits[c.scores >= findings.threshold].max() / c.objects for c in findings.curves]
    assert jaxdet.score(files[0], kept, iou=0.5)["AR100"] == pytest.approx(np.mean(recalls))
    assert findings.confusion[:-1].sum(axis=1).tolist() == findings.objects.tolist()


def test_a_threshold_cannot_part_equal_scores():
    curve = Curve.of(np.array([0.9, 0.5, 0.5, 0.5, 0.5, 0.5]), np.arange(6) < 2, objects=2)
    assert curve.best() == pytest.approx((0.9, 1, 0.5, 2 / 3))
    assert advice.shown(0.4567) == "0.456"


def test_the_page_stands_alone_and_names_stay_text(analyze, tmp_path):
    document, results = one_of_each([c | {"name": MARKUP + c["name"]} for c in CATEGORIES])
    document["images"][0]["file_name"] = name = "<b onclick=x>.png"
    write_image(tmp_path / "data" / name)
    for _ in range(2):  # an earlier page may be replaced
        analyze(document, results, page=True)
    page = Page(tmp_path / "page.html")
    assert f"{MARKUP}green taken for {MARKUP}red" in page.text and name in page.text
    attributes = [pair for _, own in page.tags for pair in own.items()]
    assert not any(key.startswith("on") for key, _ in attributes)
    assert all(value.startswith("data:") for key, value in attributes if key in ("src", "href"))
    assert [page.drawn(kind) for kind in ("hit", "miss", "alarm", "ignored")] == [5, 3, 4, 2]
    assert [tag for tag, _ in page.tags].count("image") == 1  # the other image is absent


@pytest.mark.parametrize("objects", [[], [(0, 7, box(0))]])
@pytest.mark.parametrize("results", [[], [detection(0, 7, box(1))]])
def test_a_page_without_hits_says_so(analyze, tmp_path, objects, results):
    json.dumps(analyze(coco_document(objects), results, page=True).to_json(), allow_nan=False)
    assert "No detection is a hit" in Page(tmp_path / "page.html").text


def test_a_run_gets_its_queries_drawn(trained_run, coco_folder, tmp_path, jaxdet_command):
    options = "--data", coco_folder, "--out", tmp_path / "page.html", "--json"
    status, out, _ = jaxdet_command("analyze", trained_run.path, *options)
    assert status == 0
    assert json.loads(out)["AP"] == pytest.approx(max(v["AP"] for v in trained_run.validations()))
    page = Page(tmp_path / "page.html")
    assert "Where each query fires" in page.text and page.drawn("glance") > 0


@pytest.mark.parametrize(
    "family", [helpers.tiny_detr, helpers.tiny_dn_detr, helpers.tiny_deformable]
)
def test_glances_lie_on_the_image_whatever_the_canvas(family):
    model = family()
    variables, (images, _) = helpers.variables_of(model), helpers.random_batch([1])
    padded = images._replace(pixels=np.pad(images.pixels, ((0, 0), (0, 0), (0, 32), (0, 0))))

    @jax.jit
    def focus(images):
        (_, (places, weights)), _ = model.apply(
            variables, images, method="explain", mutable=[GLANCES]
        )
        return (weights[..., None] * places).sum(2) / weights.sum(2, keepdims=True)

    np.testing.assert_allclose(focus(padded), centres := focus(images), atol=1e-4)
    assert centres.shape == (1, 10, 2) and 0.2 < centres.mean() < 0.8
