import os

import jax
import numpy as np
import pytest

import jaxdet
from jaxdet import hosts
from jaxdet.api.training import Trainer
from jaxdet.errors import UserError
from jaxdet.training import Run
from scripts.check_faults import Command
from tests.helpers import assert_trees_close
from tests.training.toy import checkpoints, column, write_toy_file

SLURM = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "3"}


@pytest.fixture
def launched(monkeypatch):
    def join(variables):
        calls = []
        monkeypatch.setattr(os, "environ", variables)
        monkeypatch.setattr(hosts, "_connect", lambda **settings: calls.append(settings))
        monkeypatch.setattr(hosts.importlib.util, "find_spec", lambda name: None)
        hosts.connect()
        return [tuple(call.values()) for call in calls]

    return join


@pytest.mark.parametrize(
    ("variables", "connections"),
    [
        ({}, []),
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, []),  # a batch script, outside srun
        (SLURM, [(8, 3, None)]),
        (SLURM | {"JAX_NUM_PROCESSES": "1"}, []),
        (SLURM | {"OMPI_COMM_WORLD_SIZE": "16", "OMPI_COMM_WORLD_RANK": "9"}, [(16, 9, None)]),
        (SLURM | {"JAX_COORDINATOR_ADDRESS": "localhost:1"}, [(8, 3, "localhost:1")]),
    ],
)
def test_launchers_are_recognised(variables, connections, launched):
    assert launched(variables) == connections


def test_launches_that_cannot_work_are_explained(launched, toy, tmp_path):
    with pytest.raises(UserError, match="Set JAX_PROCESS_ID to a whole number"):
        launched({"JAX_NUM_PROCESSES": "2"})
    with pytest.raises(UserError, match="Make batch_size a multiple of 3"):
        Trainer(hosts.Hosts(0, 3)).train(toy, Run(tmp_path), None)


@pytest.mark.long
@pytest.mark.parametrize("model", ["tiny_detr", "tiny_deformable", "tiny_fcos"])
def test_every_division_of_a_batch_gives_the_same_step(model, coco_folder, tmp_path, monkeypatch):
    """Images have 0 to 3 objects. After one step, SGD's momentum is the gradient."""
    monkeypatch.setenv("PYTHONPATH", ".")
    lines = f"""
from jaxdet.training import Sgd
from tests.helpers import {model}
experiment = experiment.override(model={model}(), optimizer=Sgd(1e-3, 0), steps=1, batch_size=8)
"""
    file = write_toy_file(tmp_path / "family.py", coco_folder, lines)
    ways = {"one": ([], 1, 1), "four": ([], 1, 4), "two-by-two": ([], 2, 2)}
    runs = []
    for name, (more, processes, devices) in (ways | {"twice": (["accumulate=2"], 1, 1)}).items():
        command = Command([file, *more], tmp_path / name, processes, devices)
        assert not any(command.wait()) and f"Devices: {devices} of" in command.output, (
            command.output
        )
        runs.append(command.run)
    gradients = [checkpoints(run).latest()["optimizer"] for run in runs]
    largest = max(abs(leaf).max() for leaf in jax.tree.leaves(gradients[0]))
    for run, own in zip(runs[1:], gradients[1:], strict=True):
        gap = max(jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b).max(), own, gradients[0])))
        losses = column(run, "loss")[0], column(runs[0], "loss")[0]
        print(f"{model}, {run.path.name}: {losses[0] / losses[1] - 1:.1e} {gap / largest:.1e}")
        assert_trees_close(own, gradients[0], rtol=0, atol=1e-5 * largest)
        for name in ("loss", "val_loss"):
            np.testing.assert_allclose(column(run, name), column(runs[0], name), rtol=1e-5)


@pytest.mark.long
def test_all_processes_hear_why_a_run_is_refused(toy, coco_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ".")
    jaxdet.train(toy, tmp_path / "run")
    own_seed = "import os\nexperiment = experiment.override(seed=int(os.environ['JAX_PROCESS_ID']))"
    for lines, more, message in [
        ("", ["seed=5"], "holds a different experiment: seed was 0 and is now 5"),
        (own_seed, [], "From process 0 to process 1, seed was 0 and is now 1"),
    ]:
        file = write_toy_file(tmp_path / "toy.py", coco_folder, lines)
        command = Command([file, *more], tmp_path / "run", processes=2)
        assert command.wait() == [2, 2] and command.output.count(message) == 2
