"""The training step, as one device runs it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Bool, Float

from jaxdet import config, parallel, precision, remat
from jaxdet.detector import Detector
from jaxdet.structures import FROZEN, STATISTICS, Images, Losses, Targets, Variables
from jaxdet.training import echoing
from jaxdet.training.experiment import Experiment
from jaxdet.training.gradients import Part, whole_batch
from jaxdet.training.optimizer import Optimizer
from jaxdet.training.state import State, Weights


class Execution(NamedTuple):
    """How a step is computed."""

    precision: str = precision.FULL
    accumulate: int = 1
    remat: bool = False
    generator: str = "threefry2x32"

    @classmethod
    def of(cls, experiment: Experiment, devices: parallel.Devices) -> Execution:
        products = precision.resolve(experiment.precision, devices.members[0])
        execution = cls(products, experiment.accumulate, experiment.remat)
        # On a CPU, Philox is 4 times as fast. XLA cannot compile it for several devices.
        is_one_cpu = devices.platform == "cpu" and len(devices) * devices.processes == 1
        return execution._replace(generator="philox4x32") if is_one_cpu else execution


class Scalars(NamedTuple):
    """Settings that enter the step as data, so that other values reuse its compilation."""

    model: dict[str, np.float32]
    optimizer: dict[str, np.float32]
    seed: np.int32
    ema: np.float32
    step: np.int32 = np.int32(0)
    schedule: np.float32 = np.float32(1)

    @classmethod
    def of(cls, experiment: Experiment) -> Scalars:
        found = config.scalars(experiment.model), config.scalars(experiment.optimizer)
        model, optimizer = jax.tree.map(np.float32, found)
        return cls(model, optimizer, np.int32(experiment.seed), np.float32(experiment.ema or 0))


class Report(NamedTuple):
    values: dict[str, Float[Array, ""]]
    applied: Bool[Array, ""]


def train_step(
    model: Detector,
    optimizer: Optimizer,
    execution: Execution,
    state: State,
    scalars: Scalars,
    images: Images,
    targets: Targets,
    features: echoing.Features | None = None,
) -> tuple[State, Report]:
    """One update, which every device skips if any of them met a non-finite number."""
    model = config.replace_at(model, scalars.model)
    optimizer = config.replace_at(optimizer, scalars.optimizer)
    key = jax.random.key(scalars.seed, impl=execution.generator)
    key = jax.random.fold_in(jax.random.fold_in(key, scalars.step), parallel.device_index())

    def forward(weights: Weights, part: Part) -> tuple[Losses, Variables]:
        variables = state.variables_with(weights) | {FROZEN: unflatten_dict(state.frozen, sep="/")}
        inputs = part.images, part.targets, True
        with (
            precision.products_in(execution.precision),
            remat.enabled(execution.remat),
            echoing.given(part.features),
        ):
            losses, changed = model.apply(
                variables, *inputs, method="loss", rngs=part.key, mutable=STATISTICS
            )
        return losses, dict(changed).get(STATISTICS, {})

    share = Part(key, images, targets, features)
    gradients, losses, statistics = whole_batch(forward, state.live, share, execution.accumulate)
    values = losses.values | {"gradient_norm": optax.tree.norm(gradients)}
    applied = losses.ok & jnp.isfinite(values["loss"] + values["gradient_norm"])

    def update(live: Weights, average: Weights | None, moments: optax.OptState) -> tuple:
        transformation = optimizer.transformation(jnp.asarray(scalars.schedule))
        updates, moments = transformation.update(gradients, moments, live.params)
        live = Weights(optax.apply_updates(live.params, updates), statistics)
        return live, average and _averaged(average, live, scalars), moments

    before = state.live, state.average, state.optimizer
    live, average, moments = jax.lax.cond(applied, update, lambda *old: old, *before)
    return state._replace(live=live, average=average, optimizer=moments), Report(values, applied)


def _averaged(average: Weights, live: Weights, scalars: Scalars) -> Weights:
    """Reaches back over at most a ninth of the steps so far, so that any decay suits any run."""
    rate = jnp.maximum(1 - scalars.ema, 9 / (9 + scalars.step))
    return jax.tree.map(lambda old, new: old + rate * (new - old), average, live)
