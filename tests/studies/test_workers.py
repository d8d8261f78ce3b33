import json
import subprocess
import sys
from pathlib import Path

import filelock
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

import jaxdet
from jaxdet import matching
from jaxdet.api.training import Trainer
from jaxdet.errors import UserError
from jaxdet.studies import Search, grid
from jaxdet.training import Run
from tests.helpers import tiny_experiment
from tests.studies.made_up import scripted_train, starts

RATE = "optimizer.learning_rate"
RATES = {RATE: FloatDistribution(1e-6, 0.5, log=True)}

pytestmark = pytest.mark.usefixtures("scripted")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def sweep(coco_folder, out):
    def run(trials, **overrides):
        outcomes = jaxdet.sweep(tiny_experiment(coco_folder), out, trials, overrides=overrides)
        return {outcome.name: outcome.status for outcome in outcomes}

    return run


def started(out):
    return [name for _, name in starts(out)]


def journal(out):
    storage = JournalStorage(JournalFileBackend(str(out / "optuna.journal")))
    return optuna.load_study(study_name="search", storage=storage)


def test_added_entries_leave_the_rest_alone(sweep, out):
    sweep(grid(seed=[0, 1]))
    before = {file: file.read_bytes() for file in out.glob("seed*/*.json*")}
    # The experiment's own rate is 1e-3, so two of these four have been trained.
    assert len(sweep(grid({RATE: [0.01, 1e-3]}, seed=[0, 1]))) == 4
    new = ["learning_rate=0.01,seed=0", "learning_rate=0.01,seed=1"]
    assert started(out) == ["seed=0", "seed=1", *new]
    assert {file: file.read_bytes() for file in before} == before
    with pytest.raises(UserError, match="steps was 6 and is now 7"):
        sweep(grid(seed=[5, 0]), steps=7)
    assert len(started(out)) == 4


def test_other_folders_are_left_alone(sweep, out, trained_run, coco_folder):
    (out / "seed=0").mkdir(parents=True)
    (out / "seed=0" / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="is no trial"):
        sweep([{}])
    with pytest.raises(UserError, match="a single run"):
        jaxdet.sweep(tiny_experiment(coco_folder), trained_run, [{}])


def test_failures_are_reported_and_stop_nothing(study_file, out, jaxdet_command):
    file = study_file(f"[{{'seed': 13}}, {{{RATE!r}: 5}}, {{'seed': 1}}]")
    status, printed, _ = jaxdet_command("sweep", file, "--out", out)
    assert status == 1 and "failed: MemoryError: out of memory" in printed
    page = (out / "report" / "report.html").read_text()
    assert "1 diverged" in page and "out of memory" in page and "<td>finished</td>" in page
    assert "scripted_train" in json.loads((out / "seed=13/trial.json").read_text())["traceback"]
    # A failure may pass, where divergence would only repeat.
    assert jaxdet.sweep(file, out)[1].status == "diverged"
    assert started(out) == ["seed=13", "learning_rate=5,seed=0", "seed=1", "seed=13"]


def test_a_trial_is_left_to_its_worker_until_that_dies(sweep, out, monkeypatch):
    (out / ".sweep").mkdir(parents=True)
    other_worker = filelock.FileLock(out / ".sweep" / "seed=0.lock")
    with other_worker:
        assert sweep(grid(seed=[0, 1])) == {"seed=0": "waiting", "seed=1": "finished"}
        other_worker.acquire()
    monkeypatch.setattr(Trainer, "train", lambda *a: (other_worker.release(), scripted_train(*a)))
    assert set(sweep(grid(seed=[0, 1, 2])).values()) == {"finished"}
    assert started(out) == ["seed=1", "seed=2", "seed=0"]


def test_a_trial_that_kills_its_workers_does_not_block_the_others(sweep, out, monkeypatch):
    def train(trainer, experiment, *rest):
        return sys.exit() if experiment.seed == 0 else scripted_train(trainer, experiment, *rest)

    monkeypatch.setattr(Trainer, "train", train)
    for _ in range(4):
        with pytest.raises(SystemExit):
            sweep(grid(seed=[0, 1]))
    assert started(out) == ["seed=1"]


def test_timed_trials_compile_off_the_clock(sweep, monkeypatch):
    lengths = []
    monkeypatch.setattr(Trainer, "train", lambda _, e, *__: lengths.append((e.steps, e.minutes)))
    sweep([{"minutes": 5}, {"steps": 9}])
    assert lengths == [(1, None), (None, 5), (9, None)]


@pytest.mark.parametrize(
    "declared",
    ["grid(seed=range(20))", f"Search({{{RATE!r}: FloatDistribution(1e-5, 0.1, log=True)}}, 20)"],
    ids=["list", "search"],
)
def test_two_processes_run_no_trial_twice(declared, study_file, out):
    code = "import sys, tests.studies.made_up as m; m.work_beside_another(*sys.argv[1:])"
    command = [sys.executable, "-c", code, study_file(declared), out]
    workers = [subprocess.Popen(command, cwd=Path(__file__).parents[2]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert len(dict(starts(out))) == 2
    assert len(started(out)) == len(set(started(out))) == 20


def test_a_search_prunes_and_finds_the_peak(sweep, out):
    statuses = sweep(Search(RATES, trials=15))
    study = journal(out)
    assert 3e-4 < study.best_params[RATE] < 3e-3
    assert [t.state.name for t in study.trials] == [
        {"finished": "COMPLETE", "pruned": "PRUNED"}[status] for status in statuses.values()
    ]
    pruned = [name for name, status in statuses.items() if status == "pruned"]
    assert pruned and all(len(Run(out / name).metrics()) < 6 for name in pruned)


def test_a_search_resumes_and_grows(sweep, out, monkeypatch):
    def die_in_the_second(*arguments):
        if len(started(out)) == 1:
            raise KeyboardInterrupt
        scripted_train(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "train", die_in_the_second)
        sweep(Search(RATES, trials=3))
    cut = journal(out).trials[1].params
    journal(out).ask()  # as a kill in the middle of a draw leaves it
    assert list(sweep(Search(RATES, trials=3)).values()) == ["finished"] * 3
    assert journal(out).trials[1].params == cut and journal(out).trials[1].value
    assert len(sweep(Search(RATES, trials=5))) == len(started(out)) == 5
    with pytest.raises(UserError, match="another space"):
        sweep(Search({RATE: FloatDistribution(0.1, 0.2)}, trials=6))


def test_a_search_over_parts_trains_each_choice_once(sweep, out):
    space = {"model.criterion.matcher": [matching.auction, matching.greedy]}
    assert sorted(sweep(Search(space, trials=8))) == sorted(started(out))
    assert sorted(started(out)) == ["matcher=auction,seed=0", "matcher=greedy,seed=0"]
    assert {trial.state.name for trial in journal(out).trials} == {"COMPLETE"}
