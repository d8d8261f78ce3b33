"""A small open-vocabulary model, through everything that users do with one."""

import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import jaxdet
from jaxdet import UserError, recipes
from jaxdet.data import Category, open_dataset, write_coco
from jaxdet.evaluation import Prediction
from jaxdet.inference import standalone
from jaxdet.inference.labelling import as_dataset
from tests.reference import seeded_batch
from tests.weights.parity import small_owl_vit

SCENE, OTHER = seeded_batch(45, 70)[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return small_owl_vit(tmp_path_factory.mktemp("owl"))


@pytest.fixture(scope="module")
def model(folder):
    return jaxdet.load(folder)


def scores_by_box(predictor, name):
    (found,) = predictor.predict(SCENE, 0)
    own = found.select(np.array(found.names) == name)
    return own.scores[own.boxes.sum(axis=1).argsort()]


def embeddings(predictor):
    return predictor.variables["prompts"]["embeddings"]


def test_new_prompts_compile_nothing_and_are_encoded_once(model, caplog, monkeypatch):
    alone = scores_by_box(model.prompted("cat"), "cat")
    with jax.log_compiles():
        many = model.prompted([*map(str, range(1200)), "cat"])
        assert len(many.predict(SCENE, 0)[0]) == 100
        np.testing.assert_allclose(embeddings(many)[-1], embeddings(model.prompted("cat"))[0])
        beside = scores_by_box(model.prompted(["dog", "cat"]), "cat")
    assert "Compiling" not in caplog.text and len(alone) == 16
    np.testing.assert_allclose(beside, alone, rtol=1e-5)
    monkeypatch.setattr(model._encoder, "_embed", None)
    assert model.predict(SCENE, 0, prompts=["7", "dog"])[0].names


def test_a_phrase_does_not_depend_on_those_it_is_packed_with(folder, model):
    phrases = [f"{n} hats" for n in range(60)]
    forwards, backwards = model.prompted(phrases), jaxdet.load(folder).prompted(phrases[::-1])
    np.testing.assert_allclose(embeddings(forwards), embeddings(backwards)[::-1], atol=1e-5)


def test_a_class_scores_as_its_best_phrase_and_templates_are_averaged(model):
    apart = [scores_by_box(model.prompted(name), name) for name in ("cat", "dog")]
    together = scores_by_box(model.prompted({"hat": "hat", "pet": ["cat", "dog"]}), "pet")
    np.testing.assert_allclose(together, np.maximum(*apart), rtol=1e-5)
    averaged = model.prompted("cat", ["a {}", "{} {x}"])
    expected = embeddings(model.prompted(["a cat", "cat {x}"])).mean(axis=0)
    np.testing.assert_allclose(embeddings(averaged)[0], expected, atol=1e-6)


def test_an_example_is_the_patch_that_predicts_its_box(model):
    (found,) = model.predict(OTHER, 0, prompts="cat")
    examples = [jaxdet.Example(OTHER, box) for box in found.boxes]
    asked = model.prompted({"it": examples, "cat": "cat"})
    assert len(np.unique(embeddings(asked)[:-1], axis=0)) > 8
    assert asked.thresholds.tolist() == [0.5, 0.1]


def test_scoring_asks_for_the_datasets_classes(model, coco_folder):
    names = [category.name for category in open_dataset(coco_folder).classes]
    zero_shot = model.evaluate(coco_folder, iou=0.1)["AP"]
    assert zero_shot == model.prompted(names).evaluate(coco_folder, iou=0.1)["AP"] > 0
    swapped = model.prompted(dict(zip(names, names[1:] + names[:1], strict=True)))
    assert swapped.evaluate(coco_folder, iou=0.1)["AP"] != zero_shot


def test_missing_and_unwanted_prompts_are_explained(model, trained_run, tmp_path):
    with pytest.raises(UserError, match="has no prompt"):
        model.predict(SCENE)
    with pytest.raises(UserError, match="has no prompt"):
        jaxdet.export(model, tmp_path / "bundle")
    with pytest.raises(UserError, match=r"takes no prompts.*red, green, blue"):
        jaxdet.load(trained_run).predict(SCENE, prompts="cat")


def test_labelling_writes_a_marked_dataset_of_the_readable_images(folder, tmp_path, jaxdet_command):
    (photos := tmp_path / "photos").mkdir()
    for name, pixels in ("a.png", SCENE), ("b.png", OTHER):
        Image.fromarray(pixels).save(photos / name)
    (photos / "c.png").write_text("torn")
    words = (
        "label",
        folder,
        photos,
        photos / "a.png",
        "--prompt",
        "pet=cat|dog",
        "--out",
        tmp_path / "set",
    )
    status, _, errors = jaxdet_command(*words)
    assert status == 2 and "c.png" in errors and "1 images could not" in errors
    assert jaxdet_command(*words)[2].count("exists") == 1

    write_coco(open_dataset(tmp_path / "set"), tmp_path / "copy")
    survey = json.loads(jaxdet_command("data", tmp_path / "copy", "--json")[1])
    assert survey["model_labelled"] == f"{folder.name}, at scores from 0.1"
    assert survey["classes"] == ["pet"] and survey["splits"]["train"]["images"] == 2
    assert survey["splits"]["train"]["boxes"] > 0


def test_an_object_gets_one_label(model, tmp_path):
    boxes = np.array([[0, 0, 20, 20], [0, 0, 20, 21], [9, 9, 9, 30], [10, 0, 30, 20]], float)
    classes = Category("a", 1), Category("b", 2)
    found = Prediction(
        boxes, -np.arange(4.0), np.array([1, 0, 0, 1]), classes, SCENE, size=(45, 70)
    )
    (record,) = as_dataset([found], classes, "a model").split().records
    assert record.boxes.tolist() == boxes[[0, 3]].tolist() and record.labels.tolist() == [1, 1]
    with pytest.raises(UserError, match="nothing was written"):
        jaxdet.label(model, SCENE, tmp_path / "set", prompts="cat", threshold=1)
    assert not (tmp_path / "set").exists()


@pytest.mark.parametrize("format", ["stablehlo", pytest.param("onnx", marks=pytest.mark.long)])
def test_an_export_holds_the_vocabulary_and_no_text_tower(model, format, tmp_path):
    asked = model.prompted({"pet": ["cat", "dog"], "hat": "hat"})
    jaxdet.export(asked, tmp_path, format)
    (found,), (wanted,) = standalone.Detector(tmp_path).predict([SCENE]), asked.predict(SCENE)
    assert found["names"] == wanted.names and wanted.scores.min() < 0.5
    np.testing.assert_allclose(found["scores"], wanted.scores, atol=1e-5)
    np.testing.assert_allclose(found["boxes"], wanted.boxes, atol=1e-2)
    bundle = jaxdet.load(tmp_path)
    assert bundle.cost((64, 64))["parameters"] == asked.cost((64, 64))["parameters"] < 12_000
    with pytest.raises(UserError, match="takes no prompts"):
        bundle.prompted("cat")


@pytest.mark.parametrize(
    "frozen", [(), pytest.param(("backbone/*", "text/*"), marks=pytest.mark.long)]
)
def test_a_fine_tuned_run_stands_alone_and_takes_new_prompts(model, coco_folder, frozen, tmp_path):
    changes = {"optimizer.frozen": frozen, "optimizer.groups": (), "optimizer.learning_rate": 0.01}
    source = str(small_owl_vit(tmp_path / "source"))
    plan = recipes.owl_vit().override(
        changes,
        model=model.model,
        weights=source,
        data=coco_folder,
        image_size=32,
        steps=2,
        evaluations=1,
    )
    run = jaxdet.train(plan, tmp_path / "run")
    shutil.rmtree(source)
    tuned = jaxdet.load(run)
    assert tuned.evaluate(coco_folder)["AP"] == pytest.approx(run.validations()[-1]["AP"], abs=1e-6)
    assert {*tuned.predict(SCENE, 0)[0].names} == {"red", "green", "blue"}
    asked = tuned.prompted(["Red", "cat"])
    assert asked.thresholds.tolist() == [0.5, 0.1]
    before = embeddings(model.prompted(["red", "cat"]))
    assert np.allclose(embeddings(asked), before, atol=1e-5) == bool(frozen)
