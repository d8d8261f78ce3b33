"""Run folders and a trainer that follow a script, for tests that need no real training."""

import math
import os
import time

import jaxdet
from jaxdet import config
from jaxdet.api.training import Trainer
from jaxdet.errors import DivergenceError
from jaxdet.parallel import Devices
from jaxdet.training import Run
from jaxdet.training.manifest import make_manifest
from tests.helpers import tiny_experiment, write_json


def write_run(folder, aps, changes=None, step_seconds=0.5, **manifest):
    """An evaluation every 100 steps, of which there are 400 unless `changes` say otherwise."""
    experiment = tiny_experiment("scenes").override(steps=400).override(changes or {})
    data = {"fingerprint": "whole", "splits": {"train": "t", "val": "v"}}
    described = {"format": 1, "experiment": config.describe(experiment), "data": data}
    write_json(folder / "run.json", described | {"hardware": "2-core CPU"} | manifest)
    run = Run(folder)
    run.log({"step": 1, "epoch": 0.01, "seconds": 900, "loss": 9.0})
    for number, ap in enumerate(aps, 1):
        stamp = {"step": 100 * number, "epoch": number, "seconds": 900 + 70 * number}
        run.log(stamp | {"loss": 8 / number, "step_seconds": step_seconds})
        run.log(stamp | {"AP": ap / 100, "AP50": ap / 50, "APl": None, "instability": 0.25})
    return folder


def scripted_train(trainer, experiment, run, stopwatch, observe=None):
    """AP peaks at a learning rate of 1e-3. Rates from 1 diverge, and seed 13 fails."""
    with (run.path.parent / "starts").open("a") as starts:
        starts.write(f"{os.getpid()} {run.path.name}\n")
    rate = experiment.optimizer.learning_rate
    if experiment.seed == 13:
        raise MemoryError("out of memory")
    if rate >= 1:
        raise DivergenceError("not finite")
    plan, data = trainer.prepare(experiment)
    with run.claim(make_manifest(plan, data, Devices.all())):
        for step in range(len(run.metrics()) + 1, plan.steps + 1):
            ap = step / plan.steps / (1 + abs(math.log10(rate) + 3))
            run.log({"step": step, "epoch": step, "seconds": step, "AP": ap})
            observe(step / plan.steps, ap)


def starts(folder):
    """The process and the name of each trial that was started, in order."""
    file = folder / "starts"
    return [line.split() for line in file.read_text().splitlines()] if file.exists() else []


def work_beside_another(experiment_file, out):
    """A worker whose first trial lasts until a second worker has started one."""

    def train(*arguments):
        scripted_train(*arguments)
        deadline = time.monotonic() + 60
        while len(dict(starts(arguments[2].path.parent))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)

    Trainer.train, Trainer.check = train, lambda *_: None
    jaxdet.sweep(experiment_file, out)
