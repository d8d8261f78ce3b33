import json
import os
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from PIL import Image

from jaxdet.api.experiments import load_experiment
from tests.helpers import write_image

ROOT = Path(__file__).parents[2]
CUSTOM = """
from jaxdet.losses import Weighted
from tests.helpers import tiny_experiment

def left_edges(predictions, targets):
    return abs(predictions.boxes[:, 0] - targets.boxes[:, :1])

costs = (Weighted(left_edges, 2),)
experiment = tiny_experiment("").override({"model.criterion.costs": costs})
"""


def test_evaluate_predict_and_score_agree_with_training(
    trained_run, coco_folder, tmp_path, jaxdet_command
):
    status, out, _ = jaxdet_command("evaluate", trained_run.path, "--data", coco_folder, "--json")
    evaluated = json.loads(out)
    assert status == 0 and list(evaluated["per_class"]) == ["red", "green", "blue"]
    assert evaluated["AP"] == pytest.approx(
        max(line.get("AP", 0) for line in trained_run.metrics())
    )
    assert evaluated["AR100"] > 0

    results, drawn = tmp_path / "found.json", tmp_path / "drawn"
    for _ in range(2):  # earlier detections may be replaced
        options = "--out", results, "--threshold", 0, "--draw", drawn
        assert jaxdet_command("predict", trained_run.path, coco_folder / "val", *options)[0] == 0
    found = json.loads(results.read_text())
    assert len(found) == 21 * 10 and list(found[0]) == [
        "file_name",
        "category",
        "category_id",
        "bbox",
        "score",
    ]
    assert {(row["category"], row["category_id"]) for row in found} <= set(trained_run.classes)
    assert len([Image.open(path).verify() for path in drawn.iterdir()]) == 21
    scored = json.loads(jaxdet_command("score", coco_folder, results, "--json")[1])
    assert (scored["AP"], scored["AR100"]) == pytest.approx((evaluated["AP"], evaluated["AR100"]))


def test_predict_keeps_the_results_of_good_files(trained_run, tmp_path, jaxdet_command):
    results, bad = tmp_path / "found.json", write_image(tmp_path / "photos/b.png", 60, 40)
    for name in "ac":
        write_image(bad.with_stem(name), 60, 40)
    bad.write_bytes(bad.read_bytes()[:50])
    options = "--out", results, "--threshold", 0, "--draw", tmp_path / "drawn"
    status, _, error = jaxdet_command("predict", trained_run.path, bad.parent, *options)
    assert status == 2 and "b.png: unreadable" in error and "1 of 3 images" in error
    assert sorted(path.name for path in (tmp_path / "drawn").iterdir()) == ["a.png", "c.png"]
    assert jaxdet_command("predict", trained_run.path, bad, *options)[0] == 2  # replaces nothing
    assert {row["file_name"] for row in json.loads(results.read_text())} == {"a.png", "c.png"}


def test_a_trained_model_takes_another_decoding(trained_run, coco_folder, tmp_path, jaxdet_command):
    predict = "predict", trained_run.path, coco_folder / "val/1.png", "--threshold", 0
    changes = "--set", "model.decode=Nms", "--set", "model.decode.count=3"
    assert jaxdet_command(*predict, *changes, "--out", tmp_path / "found.json")[0] == 0
    assert len(json.loads((tmp_path / "found.json").read_text())) == 3
    evaluate = "evaluate", trained_run.path, "--data", coco_folder
    for change, message in {"model.width=8": "takes only", "image_size=0": "above 0"}.items():
        status, _, error = jaxdet_command(*evaluate, "--set", change)
        assert status == 2 and message in error


def test_an_experiment_file_with_a_custom_part(coco_folder, tmp_path, jaxdet_command):
    file, run = tmp_path / "mine.py", tmp_path / "run"
    file.write_text(CUSTOM)
    train = "train", file, "steps=2", "--data", coco_folder, "--out", run, "evaluations=1"
    assert "Best: AP" in jaxdet_command(*train)[1]
    assert "already trained" in jaxdet_command(*train)[2]
    evaluate = "evaluate", run, "--data", coco_folder
    assert "custom part 'left_edges'" in jaxdet_command(*evaluate)[2]
    assert "21 images" in jaxdet_command(*evaluate, "--experiment", file)[1]

    file.write_text(CUSTOM.replace("predictions.boxes", "predictions.box"))
    assert "different experiment" in jaxdet_command(*train)[2]
    status, _, error = jaxdet_command(*train, "--out", tmp_path / "other")
    assert status == 2 and "mine.py, line 6: AttributeError" in error


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train detr-tny", "Did you mean 'detr-tiny'"),
        ("train detr", "--data PATH"),
        ("train detr --data nowhere", "nowhere: no such file"),
        ("train detr-tiny setps=3", "Did you mean 'steps'"),
        ("train syntax.py", "syntax.py, line 2: SyntaxError"),
        ("train raises.py", "raises.py, line 2: ZeroDivisionError"),
        ("train empty.py", "empty.py defines no `experiment`"),
        ("train detr-tiny --data DATA --out empty.py/run", "Choose another --out"),
        ("evaluate RUN --data DATA --split tst", "Choose from: train, val"),
        ("evaluate RUN --data shapes", "none of its classes"),
        ("evaluate ./nothing --data DATA", "no such folder"),
        ("evaluate . --data DATA", "no run folder"),
        ("predict RUN missing.png", "missing.png: no such image"),
        ("predict RUN empty.py", "empty.py: unreadable image"),
        ("predict RUN cut.jpg", "cut.jpg: unreadable image"),
        ("predict RUN a.png --threshold 50", "from 0 to 1"),
        ("predict RUN a.png --draw .", "would overwrite a.png"),
        ("predict RUN DATA/val/1.png --draw DATA/train", "would overwrite"),
        ("predict RUN a.png --out RUN/run.json", "holds no detections"),
        ("predict RUN a.png --overlap 0.3", "needs --tile"),
        ("predict RUN a.png --tile 64 --overlap 25", "overlap is a share"),
        ("evaluate RUN --data DATA --protocol lvis", "needs LVIS's JSON"),
        ("analyze RUN --data DATA --out raises.py", "jaxdet did not write it"),
        ("analyze missing.json --data DATA", "missing.json: No such file"),
        ("export RUN --out .", "Choose a new or empty --out"),
        ("export RUN --out bundle --int8", "Add --data"),
        ("profile RUN --out plot.png", "needs --data"),
        ("profile RUN --data DATA --out a.png", "a.png exists"),
        ("score DATA missing.json", "missing.json: No such file"),
    ],
)
def test_mistakes_exit_with_2(
    command, message, trained_run, coco_folder, tmp_path, monkeypatch, jaxdet_command
):
    monkeypatch.chdir(tmp_path)
    for name, text in {"syntax.py": "\nx = (", "raises.py": "\n1 / 0", "empty.py": ""}.items():
        Path(name).write_text(text)
    write_image(tmp_path / "a.png")
    cut = write_image(tmp_path / "cut.jpg", 400, 400)
    cut.write_bytes(cut.read_bytes()[:-500])
    arguments = [
        word.replace("RUN", str(trained_run.path)).replace("DATA", str(coco_folder))
        for word in command.split()
    ]
    status, out, error = jaxdet_command(*arguments)
    assert (status, out) == (2, "") and message in error
    assert not Path("runs").exists()


def test_an_unreachable_hub_exits_with_2(tmp_path):
    with socket.socket() as silent:  # ours, and not listening
        silent.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
        }
        # The hub's client sleeps for half a minute between its attempts.
        impatient = "import time; time.sleep = float; from jaxdet.cli import main; main()"
        arguments = "evaluate", "facebook/detr-resnet-50", "--data", "shapes"
        command = [sys.executable, "-c", impatient, *arguments]
        done = subprocess.run(
            command, env=os.environ | hub, capture_output=True, text=True, timeout=120
        )
    assert done.returncode == 2
    assert "facebook/detr-resnet-50" in done.stderr and "give its folder" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_version_names_jax_too(jaxdet_command):
    assert jaxdet_command("--version")[:2] == (
        0,
        f"jaxdet {version('jaxdet')}, on JAX {version('jax')}\n",
    )


def test_recipes_and_data(coco_folder, jaxdet_command):
    assert all(
        name in jaxdet_command("recipes")[1] for name in ("quickstart", "detr ", "detr-tiny")
    )
    summary = json.loads(jaxdet_command("data", coco_folder, "--json")[1])
    assert summary["classes"] == ["red", "green", "blue"]
    assert (summary["splits"]["train"]["images"], summary["splits"]["train"]["boxes"]) == (12, 18)


@pytest.mark.parametrize(
    "file", sorted((ROOT / "experiments").glob("*.py")), ids=lambda file: file.name
)
def test_shipped_experiments_load(file):
    assert load_experiment(file).model.num_classes == 0
