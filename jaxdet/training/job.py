"""An experiment, with all that it needs to run."""

from collections.abc import Callable
from dataclasses import dataclass

from jaxdet.data.samples import Samples
from jaxdet.hosts import Hosts
from jaxdet.structures import Variables
from jaxdet.training.data import TrainingData
from jaxdet.training.echoing import Echoes
from jaxdet.training.experiment import Experiment
from jaxdet.training.programs import Programs

# Hears the progress and the AP of each evaluation. It may raise to stop the run.
Observer = Callable[[float, float], None]


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    data: TrainingData
    programs: Programs
    hosts: Hosts
    initial_variables: Callable[[], Variables]
    observe: Observer | None = None

    @property
    def echoes(self) -> Echoes:
        plan = self.experiment
        return Echoes.within_memory(
            plan.echo, plan.batch_size, self.samples("train").largest_canvas
        )

    def samples(self, split: str) -> Samples:
        return self.data.samples(split, self.experiment.sizing, self.experiment.model.needs)
