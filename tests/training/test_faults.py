import resource
import signal

import jax
import jax.numpy as jnp
import pytest

import jaxdet
from jaxdet.errors import ResourceError
from jaxdet.training import Run
from scripts.check_faults import Command
from tests.training.toy import Toy, at_step, checkpoints, column, write_toy_file


def test_a_failed_save_leaves_the_last_checkpoint(toy, toy_run, tmp_path):
    """A limit on the size of files stands in for a full disk, and the log is far below it."""
    wide, limits = toy.override(model=Wide()), resource.getrlimit(resource.RLIMIT_FSIZE)

    def shrink():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))

    try:
        with pytest.raises(ResourceError, match=r"File too large.*Make room"):
            jaxdet.train(wide.override(loggers=[at_step(9, shrink)], checkpoints=4), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in Run(tmp_path).checkpoint_folder.iterdir()] == ["5"]
    assert column(jaxdet.train(wide, tmp_path), "loss") == column(toy_run, "loss")


class Wide(Toy):
    def setup(self):
        self.variable("constants", "ballast", jnp.zeros, 2**19)


def test_running_out_of_memory_names_what_helps(toy, tmp_path, use_devices):
    class Greedy(Toy):
        def loss(self, images, targets, train):
            huge = jax.lax.broadcasted_iota(float, (2**23, 2**23), 1) * images.sizes[0, 0]
            return super().loss(images, targets, train)._replace(ok=huge.cumsum(0).sum() > 0)

    use_devices(1)
    with pytest.raises(ResourceError, match=r"(?s)4 of 32 x 32 px.*accumulate=4, remat=true"):
        jaxdet.train(toy.override(model=Greedy()), tmp_path)


@pytest.mark.long
def test_two_processes_survive_the_loss_of_one(toy, coco_folder, tmp_path, monkeypatch, request):
    """They end where one process does, and score each of the 21 images once."""
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    dying = """
import os
def die_once(sample, rng, seen=[]):
    seen.append(0)
    if len(seen) == 30 and os.environ.get("DOOMED") == os.environ["JAX_PROCESS_ID"]:
        os.kill(os.getpid(), 9)
    return sample
experiment = experiment.override({"model.dropout": 0.0, "augment": [die_once]})
"""
    arguments = [write_toy_file(tmp_path / "toy.py", coco_folder, dying)]
    with monkeypatch.context() as patch:
        patch.setenv("DOOMED", "1")
        first = Command(arguments, tmp_path / "two", processes=2)
        assert first.processes[1].wait(120) == -signal.SIGKILL, first.output
        first.processes[0].kill()
        first.wait()
    assert 0 < checkpoints(first.run).steps[-1] < 20
    second = Command(arguments, tmp_path / "two", processes=2)
    alone = jaxdet.train(toy.override({"model.dropout": 0.0, "augment": []}), tmp_path / "one")
    assert second.wait() == [0, 0], second.output
    for name in ("step", "loss", "gradient_norm", "val_loss", "AP"):
        assert column(second.run, name) == pytest.approx(column(alone, name), rel=1e-4)
