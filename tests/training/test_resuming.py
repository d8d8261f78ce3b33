import os
import shutil
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest

import jaxdet
from jaxdet.data.readers.files import read_json
from jaxdet.errors import UserError
from jaxdet.studies.comparing.histories import read_history
from jaxdet.training import Run, recorder
from jaxdet.training.checkpoints import Checkpoints
from scripts.check_faults import outcome
from tests.helpers import assert_trees_close
from tests.training.toy import at_step, checkpoints, column, fail

STORED_RUNS = Path(__file__).parents[1] / "fixtures" / "stored_runs.zip"


class Crash(BaseException):
    pass


def crash(experiment, out, step):
    with pytest.raises(Crash):
        jaxdet.train(experiment.override(loggers=[at_step(step, fail(Crash))]), out)
    return Run(out)


def test_a_run_ends_the_same_however_it_was_cut(toy, toy_run, coco_folder, tmp_path, monkeypatch):
    run = crash(toy, tmp_path / "run", 9)
    assert checkpoints(run).steps == [8]  # two steps into a training line
    with run.metrics_file.open("a") as file:
        file.write('{"step": 10, "lo')
    (run.checkpoint_folder / ".draft").mkdir()

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(recorder.pictures, "detections", fail(Crash))
        jaxdet.train(toy, run)
    assert checkpoints(run).ap(10) is None and column(run, "AP")

    moved = shutil.copytree(coco_folder, tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    jaxdet.train(toy.override(data=moved), "run")
    assert outcome(run) == outcome(toy_run)
    assert column(run, "step") == [1, 3, 6, 9, 10, 10, 12, 15, 18, 20, 20]


def test_signals_save_the_step_that_was_reached(toy, toy_run, tmp_path):
    handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]

    def interrupt(step, number, raised):
        send = at_step(step, lambda: os.kill(os.getpid(), number))
        with pytest.raises(raised) as stop:
            jaxdet.train(toy.override(loggers=[send], checkpoints=1), tmp_path)
        return stop.value

    assert interrupt(3, signal.SIGTERM, SystemExit).code == 143
    assert 3 <= checkpoints(Run(tmp_path)).steps[-1] <= 6
    interrupt(10, signal.SIGINT, KeyboardInterrupt)  # abandons the evaluation
    assert checkpoints(Run(tmp_path)).steps == [10] and not column(Run(tmp_path), "AP")
    assert outcome(jaxdet.train(toy, tmp_path)) == outcome(toy_run)
    assert handlers == [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]


def test_a_run_resumes_on_other_devices_and_with_accumulation(toy, tmp_path, use_devices):
    steady = toy.override({"model.dropout": 0.0, "optimizer.frozen": ["norm/*"]})
    whole = jaxdet.train(steady, tmp_path / "whole")
    run = crash(steady.override(checkpoints=1, checkpoint_minutes=1e-6), tmp_path / "run", 9)
    assert 6 <= checkpoints(run).steps[-1] < 9
    use_devices(1)
    run = jaxdet.train(steady.override(accumulate=2), run)
    assert_trees_close(checkpoints(run).latest(), checkpoints(whole).latest(), rtol=1e-3, atol=1e-6)
    assert run.setting("accumulate") == 2
    assert run.manifest["amendments"][0]["before"] == {"accumulate": None}


def test_a_longer_length_extends_a_run(toy, tmp_path):
    flat = toy.override({"optimizer.schedule": lambda progress: 1.0})
    whole = jaxdet.train(flat, tmp_path / "whole")
    run = jaxdet.train(flat.override(steps=10, evaluations=1), tmp_path / "run")
    crash(flat.override(checkpoints=1), run.path, 12)
    assert read_history(run.path).status == "unfinished"
    jaxdet.train(flat, run)
    assert outcome(run)[0] == outcome(whole)[0] and column(run, "loss") == column(whole, "loss")
    assert read_history(run.path).status == "finished"
    assert read_history(run.path).settings == read_history(whole.path).settings | {
        "extended_after": [10]
    }


def test_a_timed_run_is_extended_from_its_share_of_the_new_time(toy, tmp_path):
    first = jaxdet.train(toy.override(minutes=1e-4), tmp_path).metrics()
    later = jaxdet.train(toy.override(minutes=4e-4, log_every=1), tmp_path).metrics()[len(first) :]
    assert (first[-1]["progress"], later[0]["progress"], later[-1]["progress"]) == (1, 0.25, 1)


def test_the_best_and_the_latest_checkpoint_are_kept(tmp_path):
    saved = Checkpoints(tmp_path)
    for step, ap in enumerate([0.1, 0.5, None, 0.2, 0.3, None], 1):
        saved.save(step, {"variables": {"w": np.full(1, step)}}, {"step": step})
        if ap:
            saved.score(step, ap)
    assert (saved.best(), saved.notes(), saved.steps) == ({"w": 2}, {"step": 6}, [2, 6])
    assert len({file.stat().st_mode for file in (tmp_path / "6").iterdir()}) == 1
    os.truncate(tmp_path / "6/weights.safetensors", 20)
    with pytest.raises(UserError, match="6: the checkpoint is damaged"):
        saved.latest()


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_of_each_format_opens_predicts_and_resumes(version, tmp_path, monkeypatch):
    """The fixture is never written again. `expected` is what its own version went on to give."""
    zipfile.ZipFile(STORED_RUNS).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    run, expected = Run(Path(f"format{version}")), read_json(Path(f"expected{version}.json"))
    assert run.manifest["format"] == version and read_history(run.path).step == 4

    (found,) = jaxdet.load(run).predict("data/val/0.png", threshold=0)
    np.testing.assert_allclose(found.boxes, expected["boxes"], atol=1e-2)
    assert found.names == expected["names"]

    experiment = jaxdet.Experiment(
        **{n: run.setting(n) for n in run.manifest["experiment"]["with"]}
    )
    resumed = jaxdet.train(experiment, run)
    for name in ("step", "loss", "val_loss"):
        np.testing.assert_allclose(column(resumed, name), expected[name], rtol=1e-4)
    assert checkpoints(resumed).best().keys() == {"params"}
