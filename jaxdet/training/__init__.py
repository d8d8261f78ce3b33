"""Experiments, and the loop that trains any detector."""

from jaxdet.run_folder import Run
from jaxdet.training.experiment import Experiment
from jaxdet.training.optimizer import AdamW, Group, Optax, Sgd
from jaxdet.training.schedules import ConstantWarmup, Cosine, StepDecay

__all__ = [
    "AdamW",
    "ConstantWarmup",
    "Cosine",
    "Experiment",
    "Group",
    "Optax",
    "Run",
    "Sgd",
    "StepDecay",
]
