"""Experiments, and the loop that trains any detector."""

from jaxdet.training.experiment import Experiment
from jaxdet.training.optimizer import AdamW, Cosine, Group, StepDecay
from jaxdet.training.run import Run

__all__ = ["AdamW", "Cosine", "Experiment", "Group", "Run", "StepDecay"]
