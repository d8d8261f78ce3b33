"""The compiled functions of a run, which runs that differ only in scalars share."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jaxdet import parallel
from jaxdet.config import Structure
from jaxdet.detector import Detector
from jaxdet.training.optimizer import Optimizer
from jaxdet.training.state import State
from jaxdet.training.step import Report, train_step
from jaxdet.training.validation import validation_step


class Programs(NamedTuple):
    devices: parallel.Devices
    train: Callable[..., tuple[State, Report]]
    validate: Callable[..., Any]

    @classmethod
    def of(
        cls, model: Structure[Detector], optimizer: Structure[Optimizer], devices: parallel.Devices
    ) -> "Programs":
        train = devices.map(partial(train_step, model.example, optimizer.example), donate=(0,))
        return cls(devices, train, devices.map(partial(validation_step, model.example)))
