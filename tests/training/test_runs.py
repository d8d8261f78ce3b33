import json

import filelock
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdet
from jaxdet import matching
from jaxdet.data import Category, Sequences, open_dataset
from jaxdet.errors import DivergenceError, UserError
from jaxdet.training import Run
from tests.helpers import assert_trees_close, tiny_experiment, write_scenes
from tests.training.toy import checkpoints, column


def latest(run):
    return checkpoints(run).latest()["variables"]


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def test_the_run_folder(trained_run):
    lines = trained_run.metrics()
    assert [line["step"] for line in lines if "loss" in line] == [1, 2, 3, 4, 5, 6]
    assert [line["step"] for line in lines if "val_loss" in line and "loss" not in line] == [3, 6]
    assert lines[0]["loss"] == pytest.approx(
        sum(v for k, v in lines[0].items() if k.startswith("loss_"))
    )
    assert trained_run.classes == (
        Category("red", 0),
        Category("green", 7),
        Category("blue", 2905442),
    )
    assert {"curves.png", "detections.png"} <= {path.name for path in trained_run.path.iterdir()}


def test_one_device_repeats_two(toy, tmp_path, use_devices):
    """The 21 validation images fill neither's last batch."""
    runs = []
    for count in (2, 1):
        use_devices(count)
        runs.append(jaxdet.train(toy.override({"model.dropout": 0.0}), tmp_path / str(count)))
    for name in ("loss", "gradient_norm", "val_loss"):
        np.testing.assert_allclose(*(column(run, name) for run in runs), rtol=2e-4)
    assert_trees_close(*(checkpoints(run).latest() for run in runs), rtol=1e-3, atol=1e-6)


def test_python_sequences_train_as_their_files_do(toy, toy_run, coco_folder, tmp_path):
    splits = {
        name: [(np.asarray(r.image()), r.boxes, r.labels) for r in split.records]
        for name, split in open_dataset(coco_folder).splits.items()
    }
    experiment = toy.override(data=Sequences(**splits, classes=["red", "green", "blue"]))
    run = jaxdet.train(experiment, tmp_path)
    for name in ("loss", "AP"):
        assert column(run, name) == column(toy_run, name)
    assert run.setting("data") == "Python sequences"
    assert not {"repeat_threshold", "accumulate", "loggers"} & set(
        run.manifest["experiment"]["with"]
    )
    splits["train"].pop()
    with pytest.raises(UserError, match="holds a different experiment: data"):
        jaxdet.train(experiment.override(data=splits), tmp_path)


def test_validation_loss_is_the_loss_of_the_whole_split(trained_run, coco_folder):
    from jaxdet.data.batching import stack
    from jaxdet.data.samples import Samples

    records, sizing = open_dataset(coco_folder).split().records, tiny_experiment("").sizing
    batch = stack(list(map(Samples(records, sizing).row, range(len(records)))))
    losses = trained_run.setting("model").apply(latest(trained_run), *batch, False, method="loss")
    assert column(trained_run, "val_loss")[-1] == pytest.approx(float(losses.total), rel=1e-4)


def test_nothing_overwrites_a_run(trained_run, coco_folder, tmp_path):
    experiment, before = tiny_experiment(coco_folder), contents(trained_run.path)
    jaxdet.train(experiment, trained_run)
    for changes, message in [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"model.criterion.matcher": matching.greedy}, "matcher was hungarian and is now greedy"),
        ({"steps": 5}, "steps was 6 and is now 5"),
        ({"epochs": 9}, "steps was 6 and is now None"),
        ({"precision": "bfloat16"}, "precision was None and is now bfloat16"),
        ({"data": write_scenes(tmp_path, train=11)}, "data was"),
    ]:
        with pytest.raises(UserError, match=message):
            jaxdet.train(experiment.override(changes), trained_run)
    with (
        filelock.FileLock(trained_run.path / ".lock"),
        pytest.raises(UserError, match="another process"),
    ):
        jaxdet.train(experiment, trained_run)
    with pytest.raises(UserError, match="holds files, and no run"):
        jaxdet.train(experiment, tmp_path)
    assert contents(trained_run.path) == before


def test_repeated_failures_stop_the_run_and_steps_compile_once(coco_folder, tmp_path):
    traces = []

    def broken(predictions, targets):
        traces.append(targets.boxes.shape)
        return jnp.full((len(targets.boxes), len(predictions.boxes)), jnp.nan)

    changes = {"model.criterion.costs": (broken,), "steps": 100, "evaluations": 1}
    with pytest.raises(DivergenceError, match=r"10 steps in a row, up to step 10 on \d+.png"):
        jaxdet.train(tiny_experiment(coco_folder).override(changes), tmp_path)
    assert column(Run(tmp_path), "skipped") == [1] * 10
    assert all(len(names) == 4 for names in column(Run(tmp_path), "skipped_images"))
    assert len(traces) == 1


def test_fine_tuning_keeps_its_new_head_and_its_held_out_split(trained_run, tmp_path, capsys):
    categories = [{"id": i, "name": name} for i, name in enumerate("abc")]
    data = (
        write_scenes(tmp_path / "data", categories=categories) / "annotations/instances_train.json"
    )
    changes = {
        "weights": trained_run.path,
        "steps": 1,
        "evaluations": 1,
        "optimizer.learning_rate": 0,
    }
    run = jaxdet.train(tiny_experiment(data).override(changes), tmp_path / "run")
    assert "New: head/classifier." in capsys.readouterr().err
    before, after = jaxdet.load(trained_run), jaxdet.load(run)
    assert_trees_close(after.variables, latest(run), rtol=0)
    old_head, new_head = (p.variables["params"]["head"].pop("classifier") for p in (before, after))
    assert (old_head["kernel"] != new_head["kernel"]).all()
    assert_trees_close(after.variables, before.variables, rtol=0)
    assert len(run.manifest["data"]["held_out"]) == jaxdet.load(run).evaluate(data).images == 2


def test_a_newer_format_is_refused(trained_run, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(trained_run.manifest | {"format": 99}))
    with pytest.raises(UserError, match="upgrade"):
        jaxdet.load(tmp_path)
