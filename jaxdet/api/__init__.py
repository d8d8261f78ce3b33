"""The calls that join models, weights, data and the trainer."""

from jaxdet.api.experiments import load_experiment
from jaxdet.api.loading import load
from jaxdet.api.training import train

__all__ = ["load", "load_experiment", "train"]
