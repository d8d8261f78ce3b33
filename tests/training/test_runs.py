import json
import shutil

import filelock
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdet
from jaxdet import matching
from jaxdet.data import Category, Sequences, open_dataset
from jaxdet.errors import DivergenceError, UserError
from jaxdet.training import Run
from jaxdet.training.checkpoints import Checkpoints
from jaxdet.training.clock import Position
from jaxdet.training.state import State
from tests.helpers import assert_trees_close, first_devices, tiny_experiment, write_scenes


def column(run, name):
    return [line[name] for line in run.metrics() if name in line]


def latest(run):
    with Checkpoints(run.checkpoint_folder) as checkpoints:
        return checkpoints.latest()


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


def test_one_device_repeats_two(trained_run, coco_folder, tmp_path, use_devices):
    """The 21 validation images fill neither's last batch."""
    first_devices(2)
    use_devices(1)
    alone = jaxdet.train(tiny_experiment(coco_folder), tmp_path)
    for name in ("loss", "val_loss"):
        np.testing.assert_allclose(column(alone, name), column(trained_run, name), rtol=2e-4)


def test_python_sequences_train_as_their_files_do(trained_run, coco_folder, tmp_path):
    splits = {
        name: [(np.asarray(r.image()), r.boxes, r.labels) for r in split.records]
        for name, split in open_dataset(coco_folder).splits.items()
    }
    experiment = tiny_experiment("").override(
        data=Sequences(**splits, classes=["red", "green", "blue"])
    )
    run = jaxdet.train(experiment, tmp_path)
    for name in ("loss", "AP"):
        assert column(run, name) == column(trained_run, name)
    assert run.setting("data") == "Python sequences" and len(column(run, "data_seconds")) == 5
    assert "repeat_threshold" not in run.manifest["experiment"]["with"]
    splits["train"].pop()
    with pytest.raises(UserError, match="holds a different experiment: data"):
        jaxdet.train(experiment.override(data=splits), tmp_path)


def test_validation_loss_is_the_loss_of_the_whole_split(trained_run, coco_folder):
    from jaxdet.data.batching import stack, to_arrays
    from jaxdet.data.samples import Samples

    records, sizing = open_dataset(coco_folder).split().records, tiny_experiment("").sizing
    batch = stack([to_arrays(sample, (32, 32), 8) for sample in Samples(records, sizing)])
    losses = trained_run.setting("model").apply(
        latest(trained_run)[0], *batch, False, method="loss"
    )
    assert column(trained_run, "val_loss")[-1] == pytest.approx(float(losses.total), rel=1e-4)


def test_an_interrupted_run_resumes_exactly(trained_run, coco_folder, tmp_path, monkeypatch):
    log = Run.log

    def die_in_step_five(run, line):
        if line["step"] == 5:
            with run.metrics_file.open("a") as file:
                file.write('{"step": 5, "lo')
            raise KeyboardInterrupt
        log(run, line)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "log", die_in_step_five)
        jaxdet.train(tiny_experiment(coco_folder), tmp_path / "run")
    moved = shutil.copytree(coco_folder, tmp_path / "moved")
    resumed = jaxdet.train(tiny_experiment(moved), tmp_path / "run")
    for name in ("step", "loss", "val_loss"):
        assert column(resumed, name) == column(trained_run, name)
    assert_trees_close(latest(resumed), latest(trained_run), rtol=0)


def test_nothing_overwrites_a_run(trained_run, coco_folder, tmp_path):
    experiment, before = tiny_experiment(coco_folder), contents(trained_run.path)
    jaxdet.train(experiment, trained_run)
    for changes, message in [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"model.criterion.matcher": matching.greedy}, "matcher was hungarian and is now greedy"),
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


def test_the_best_and_the_latest_checkpoint_are_kept_across_restarts(tmp_path):
    for step, ap in enumerate([0.1, 0.5, None, 0.2, 0.3], 1):
        state = State.create(
            {"params": {"w": np.full(1, step, np.float32)}}, tiny_experiment("").optimizer
        )
        with Checkpoints(tmp_path, writing=True) as checkpoints:
            checkpoints.save(state, Position(step), ap)
    with Checkpoints(tmp_path) as checkpoints:
        assert (checkpoints.best()["params"]["w"], checkpoints.position().step) == (2, 5)
    assert sorted(path.name for path in tmp_path.iterdir() if path.name.isdigit()) == ["2", "5"]


def test_repeated_failures_stop_the_run_and_steps_compile_once(coco_folder, tmp_path):
    traces = []

    def broken(predictions, targets):
        traces.append(targets.boxes.shape)
        return jnp.full((len(targets.boxes), len(predictions.boxes)), jnp.nan)

    changes = {"model.criterion.costs": (broken,), "steps": 100, "evaluations": 1}
    with pytest.raises(DivergenceError, match=r"10 steps in a row, up to step 10 on \d+.png"):
        jaxdet.train(tiny_experiment(coco_folder).override(changes), tmp_path)
    assert column(Run(tmp_path), "skipped") == [1] * 9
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
    assert_trees_close(after.variables, latest(run)[0], rtol=0)
    old_head, new_head = (p.variables["params"]["head"].pop("classifier") for p in (before, after))
    assert (old_head["kernel"] != new_head["kernel"]).all()
    assert_trees_close(after.variables, before.variables, rtol=0)
    assert len(run.manifest["data"]["held_out"]) == jaxdet.load(run).evaluate(data).images == 2


def test_a_newer_format_is_refused(trained_run, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(trained_run.manifest | {"format": 99}))
    with pytest.raises(UserError, match="upgrade"):
        jaxdet.load(tmp_path)
