import logging
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import optuna
from PIL import Image

import jaxdet
from jaxdet.data import Record
from jaxdet.studies import Search, grid
from tests.helpers import tiny_experiment

RATE = "optimizer.learning_rate"
KILLED_ONCE = """
import os, signal
from jaxdet.training import Cosine

def schedule(progress):
    if progress > 5 / 6 and os.path.exists(os.environ.get("KILL_IF_THERE_IS", "")):
        os.kill(os.getpid(), signal.SIGKILL)
    return Cosine()(progress)

experiment = experiment.override({"optimizer.schedule": schedule})
"""


def results(run):
    return [{k: v for k, v in line.items() if "second" not in k} for line in run.metrics()]


def test_trials_share_a_compilation_and_the_data_and_equal_lone_runs(
    coco_folder, trained_run, tmp_path, monkeypatch, caplog
):
    decoded, image = Counter(), Record.image
    monkeypatch.setattr(Record, "image", lambda record: decoded.update([record]) or image(record))
    monkeypatch.setattr("jaxdet.training.pictures.detections", lambda *_: Image.new("RGB", (1, 1)))
    monkeypatch.setattr("jaxdet.training.pictures.save_curves", lambda *_: None)
    monkeypatch.setattr("jaxdet.data.loader._MAX_WORKERS", 1)  # two may decode one image at once
    weights = {
        "optimizer.weight_decay": 0.5,
        "model.criterion.costs.l1.weight": 0,
        "model.criterion.losses.giou.weight": 7,
    }
    entries = [*grid({RATE: [3e-3, 1e-3]}, seed=[3, 2, 1, 0]), weights, {RATE: 1e30}]
    experiment = tiny_experiment(coco_folder)
    jax.clear_caches()  # so that the count does not depend on earlier tests
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        outcomes = jaxdet.sweep(experiment, tmp_path / "sweep", entries)
    compiled = [text for text in caplog.messages if text.startswith("Compiling")]
    assert len(compiled) == 3  # the initial weights, the training step and the validation step
    assert list(decoded.values()) == [1] * (12 + 21)

    assert len({results(outcome.run)[-1]["val_loss"] for outcome in outcomes}) == 10
    assert [outcome.status for outcome in outcomes] == ["finished"] * 9 + ["diverged"]
    assert "1 diverged" in jaxdet.compare(tmp_path / "sweep").notes[0]
    assert results(outcomes[7].run) == results(trained_run)
    alone = jaxdet.train(experiment.override(weights), tmp_path / "alone")
    assert results(outcomes[8].run) == results(alone)


def test_a_killed_sweep_resumes_with_nothing_lost(study_file, trained_run, tmp_path, capsys):
    file, out = study_file("grid(seed=[1, 0, 2])", KILLED_ONCE), tmp_path / "out"
    environment = os.environ | {
        "KILL_IF_THERE_IS": str(out / "seed=0"),
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
        "JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir,
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(jax.config.jax_compilation_cache_max_size),
        "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    }
    command = [sys.executable, "-m", "jaxdet", "sweep", file, "--out", out]
    killed = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    first = (out / "seed=1" / "metrics.jsonl").read_bytes()

    outcomes = jaxdet.sweep(file, out)
    assert [outcome.status for outcome in outcomes] == ["finished"] * 3
    assert "seed=0 after step 3" in capsys.readouterr().err
    assert (out / "seed=1" / "metrics.jsonl").read_bytes() == first
    assert results(outcomes[1].run) == results(trained_run)


def test_a_pruned_trial_keeps_its_checkpoint(coco_folder, tmp_path):
    search = Search({RATE: [1e-3]}, trials=1, pruner=optuna.pruners.ThresholdPruner(lower=0.99))
    (outcome,) = jaxdet.sweep(tiny_experiment(coco_folder), tmp_path, search)
    assert outcome.status == "pruned" and outcome.run.metrics()[-1]["step"] == 3
    assert jaxdet.load(outcome.run).classes == outcome.run.classes


def test_instability_is_the_share_of_objects_whose_query_changed(trained_run, coco_folder):
    from jaxdet.data import open_dataset
    from jaxdet.data.batching import stack
    from jaxdet.data.samples import Samples
    from jaxdet.training.checkpoints import Checkpoints

    records, sizing = open_dataset(coco_folder).split().records, tiny_experiment("").sizing
    images, targets = stack(list(map(Samples(records, sizing).row, range(len(records)))))
    model = trained_run.setting("model")
    variables = Checkpoints(trained_run.checkpoint_folder).latest()["variables"]
    layers = jax.jit(model.apply)(variables, images)
    last = jax.jit(model.criterion.match)(layers, targets, images.sizes).query[-1][targets.valid]
    before, after = (np.load(trained_run.path / "matches" / f"{step}.npy") for step in (3, 6))
    assert after.tolist() == last.tolist()
    logged = [line["instability"] for line in trained_run.metrics() if "AP" in line]
    assert logged == [None, sum(before != after) / targets.valid.sum()]


def test_training_time_leaves_out_compilation_and_evaluation(trained_run):
    lines = trained_run.metrics()
    timed = [line["step_seconds"] for line in lines if "step_seconds" in line]
    assert len(timed) == 5 and "step_seconds" not in lines[0]
    first_evaluation = lines[3]["seconds"] - lines[2]["seconds"]
    assert 0 < sum(timed) <= lines[-1]["seconds"] - lines[0]["seconds"] - first_evaluation + 0.05
