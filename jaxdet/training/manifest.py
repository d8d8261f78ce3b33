"""What `run.json` records of a run."""

import subprocess
import sys
from importlib.metadata import version
from typing import Any

from jaxdet import config, precision
from jaxdet.parallel import Devices
from jaxdet.run_folder import FORMAT
from jaxdet.training.data import TrainingData
from jaxdet.training.experiment import Experiment

_LIBRARIES = ("jaxdet", "jax", "flax", "optax", "grain", "numpy", "pillow")


def make_manifest(experiment: Experiment, data: TrainingData, devices: Devices) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "experiment": config.describe(experiment),
        "classes": [category._asdict() for category in data.classes],
        "data": data.describe(),
        "protocol": "coco",
        "hardware": devices.describe(),
        "precision": precision.resolve(experiment.precision, devices.members[0]),
        "versions": {"python": sys.version.split()[0]} | {n: version(n) for n in _LIBRARIES},
        "git_commit": _git_commit(),
    }


def _git_commit() -> str | None:
    """The commit of the working directory, where experiment files usually live."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except OSError, subprocess.CalledProcessError:
        return None
