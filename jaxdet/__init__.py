"""Object-detection research on JAX and Flax."""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxdet.api.analysing import analyze
    from jaxdet.api.exporting import export
    from jaxdet.api.labelling import label
    from jaxdet.api.loading import load
    from jaxdet.api.profiling import profile
    from jaxdet.api.training import train
    from jaxdet.detector import Detector, PromptedDetector
    from jaxdet.errors import UnreadableImagesError, UserError
    from jaxdet.evaluation import score
    from jaxdet.inference import Tiling
    from jaxdet.prompting import Example
    from jaxdet.studies.reports import compare
    from jaxdet.studies.sweeps import sweep
    from jaxdet.training import Experiment

__all__ = [
    "Detector",
    "Example",
    "Experiment",
    "PromptedDetector",
    "Tiling",
    "UnreadableImagesError",
    "UserError",
    "analyze",
    "compare",
    "export",
    "label",
    "load",
    "profile",
    "score",
    "sweep",
    "train",
]

_HOMES = {
    "Detector": "detector",
    "Example": "prompting",
    "Experiment": "training",
    "PromptedDetector": "detector",
    "Tiling": "inference",
    "UnreadableImagesError": "errors",
    "UserError": "errors",
    "analyze": "api.analysing",
    "compare": "studies.reports",
    "export": "api.exporting",
    "label": "api.labelling",
    "load": "api.loading",
    "profile": "api.profiling",
    "score": "evaluation",
    "sweep": "studies.sweeps",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that commands which need no JAX start at once."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxdet.{_HOMES[name]}"), name)
    if importlib.util.find_spec(f"jaxdet.{name}"):
        return importlib.import_module(f"jaxdet.{name}")
    raise AttributeError(f"module 'jaxdet' has no attribute '{name}'")
