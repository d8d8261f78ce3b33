"""The compiled functions of a run, which runs that differ only in scalars share."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jaxdet import parallel
from jaxdet.config import Structure
from jaxdet.detector import Detector
from jaxdet.training.echoing import Features, features_of
from jaxdet.training.optimizer import Optimizer
from jaxdet.training.state import State
from jaxdet.training.step import Execution, Report, train_step
from jaxdet.training.validation import validation_step


class Programs(NamedTuple):
    """Training spans all processes. Each validates images of its own, at its own pace."""

    devices: parallel.Devices
    execution: Execution
    train: Callable[..., tuple[State, Report]]
    validate: Callable[..., Any]
    features: Callable[..., Features]

    @classmethod
    def of(
        cls,
        model: Structure[Detector],
        optimizer: Structure[Optimizer],
        execution: Execution,
        devices: parallel.Devices,
    ) -> Programs:
        step = partial(train_step, model.example, optimizer.example, execution)
        validate = devices.alone.map(partial(validation_step, model.example))
        features = devices.alone.map(partial(features_of, model.example, execution.precision))
        return cls(devices, execution, devices.map(step, donate=(0,)), validate, features)
