import os
from pathlib import Path

import jax
import pytest

from jaxdet import parallel, portable
from jaxdet.cli import main
from tests import helpers

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share a GPU
jax.config.update("jax_default_matmul_precision", "highest")  # as the references were computed
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_disable_most_optimizations", True)  # halves the time spent compiling

SLOWEST_FIRST = [
    "models",
    "weights",
    "training",
    "tests",
    "losses",
    "matching",
    "studies",
]  # so that workers end together


def pytest_collection_modifyitems(items):
    rank = {folder: place for place, folder in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: rank.get(item.path.parent.name, len(rank)))


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory, worker_id):
    """Tests and workers share compilations with each other, and none with the user's own runs."""
    own = tmp_path_factory.getbasetemp()
    jax.config.update(
        "jax_compilation_cache_dir", str((own if worker_id == "master" else own.parent) / "xla")
    )
    jax.config.update("jax_compilation_cache_max_size", 2**30)  # a limit turns on locking


@pytest.fixture
def real_data():
    if "JAXDET_TEST_DATA" not in os.environ:
        pytest.skip("JAXDET_TEST_DATA does not name the folder of real datasets")
    return Path(os.environ["JAXDET_TEST_DATA"])


@pytest.fixture
def use_devices(monkeypatch):
    def limit(count):
        devices = helpers.first_devices(count)
        monkeypatch.setattr(parallel.Devices, "all", lambda: devices)

    return limit


@pytest.fixture
def jaxdet_command(capsys):
    """Runs the command line, and returns its exit status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def coco_folder(tmp_path_factory):
    return helpers.write_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, coco_folder):
    import jaxdet

    return jaxdet.train(helpers.tiny_experiment(coco_folder), tmp_path_factory.mktemp("run"))


@pytest.fixture(params=["cpu", "accelerator", "export"])
def platform_path(request, monkeypatch):
    """Runs a test again on the formulations that other platforms and exports take."""
    if request.param != "accelerator":
        with portable.plain(request.param == "export"):
            yield
        return
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.fixture(scope="module")
def optimised():
    """Tests of arithmetic take the compiler's optimisations, as users do."""
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def tfds_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorflow_datasets.core.constants.DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "tfds"
