"""Object-detection research on JAX and Flax."""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxdet.api import load, train
    from jaxdet.errors import UserError
    from jaxdet.evaluation import score
    from jaxdet.studies.reports import compare
    from jaxdet.studies.sweeps import sweep
    from jaxdet.training import Experiment

__all__ = ["Experiment", "UserError", "compare", "load", "score", "sweep", "train"]

_HOMES = {
    "Experiment": "training",
    "UserError": "errors",
    "compare": "studies.reports",
    "load": "api",
    "score": "evaluation",
    "sweep": "studies.sweeps",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that commands which need no JAX start at once."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxdet.{_HOMES[name]}"), name)
    if importlib.util.find_spec(f"jaxdet.{name}"):
        return importlib.import_module(f"jaxdet.{name}")
    raise AttributeError(f"module 'jaxdet' has no attribute '{name}'")
