"""Experiments, and the loop that trains any detector."""

from jaxdet.run_folder import Run
from jaxdet.training.experiment import Experiment
from jaxdet.training.optimizer import AdamW, Group, Optax, Sgd
from jaxdet.training.orthogonal import Muon
from jaxdet.training.schedules import ConstantWarmup, Cosine, LinearDecay, StepDecay

__all__ = [
    "AdamW",
    "ConstantWarmup",
    "Cosine",
    "Experiment",
    "Group",
    "LinearDecay",
    "Muon",
    "Optax",
    "Run",
    "Sgd",
    "StepDecay",
]
