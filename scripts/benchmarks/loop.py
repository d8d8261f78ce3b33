"""What the training loop adds to its bare compiled step: loading, logging and checkpoints.

Whenever the run writes a line, the clock stops and the bare step takes as many turns, on the same
batches and a state of its own. The last checkpoint comes after the last line, and is not timed.
"""

import os
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxdet
from benchmarks.common import print_header, print_row
from jaxdet import Experiment, parallel, recipes, weights
from jaxdet.api.trained import starting_weights
from jaxdet.api.training import Trainer
from jaxdet.config import Structure
from jaxdet.training.programs import Programs
from jaxdet.training.state import State
from jaxdet.training.step import Execution, Scalars


class BareSteps:
    """A logger that times the run since its last line, and then the same steps without a loop."""

    def __init__(self, experiment: Experiment) -> None:
        plan, data = Trainer().prepare(experiment)
        devices = self._devices = parallel.Devices.sharing(plan.batch_size)
        parts = Structure.of(plan.model), Structure.of(plan.optimizer)
        self._step = Programs.of(*parts, Execution.of(plan, devices), devices).train
        pretrained = starting_weights(plan.weights) if plan.weights else None
        variables = weights.initial_variables(plan.model, data.classes, pretrained, plan.seed)
        self._state = devices.replicate(State.create(variables, plan.optimizer))
        self._scalars = devices.replicate(Scalars.of(plan))
        batches = plan.loader(data.samples("train", plan.sizing)).batches()
        self._batches = [devices.send(devices.split(b[:2])) for b in islice(batches, plan.steps)]
        self._done, self._resumed = 0, 0.0
        self.rounds: list[tuple[int, float, float]] = []  # steps, the loop's time, the bare time

    def __call__(self, _: Any, line: dict[str, Any]) -> None:
        paused, batches = time.perf_counter(), self._batches[self._done : line["step"]]
        for batch in batches:
            self._state, _ = self._step(self._state, self._scalars, *batch)
        jax.block_until_ready(self._state)
        if self._done and batches:  # the first step compiles
            self.rounds.append((len(batches), paused - self._resumed, time.perf_counter() - paused))
        self._done, self._resumed = line["step"], time.perf_counter()


def run(rng: np.random.Generator) -> None:
    real = os.environ.get("JAXDET_TEST_DATA")
    data = Path(real, "bccd_voc/BCCD") if real else "shapes"
    cases = [
        ("detr", {"data": data, "steps": 150, "checkpoints": 2}),  # as often as in its 30 epochs
        ("detr", {"data": data, "steps": 100}),
        ("quickstart", {"steps": 400, "checkpoints": 2}),
    ]
    print_header("Recipe", "Steps", "Checkpoints", "Bare step, ms", "In the loop, ms", "Added")
    for name, changes in cases:
        seed = int(rng.integers(1000))
        experiment = recipes.RECIPES[name]().override(changes, evaluations=1, seed=seed)
        bare_steps = BareSteps(experiment)
        with tempfile.TemporaryDirectory() as folder:
            jaxdet.train(experiment.override(loggers=[bare_steps]), folder)
        steps, looped, bare = np.sum(bare_steps.rounds, axis=0)
        each = (f"{1e3 * seconds / steps:.1f}" for seconds in (bare, looped))
        print_row(
            name, experiment.steps, experiment.checkpoints - 1, *each, f"{looped / bare - 1:.1%}"
        )
