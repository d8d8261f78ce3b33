"""The training step, as one device runs it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from jaxdet import config, parallel
from jaxdet.detector import Detector
from jaxdet.structures import Images, Losses, Targets
from jaxdet.training.experiment import Experiment
from jaxdet.training.optimizer import Optimizer
from jaxdet.training.state import State


class Scalars(NamedTuple):
    """Settings that enter the step as data, so that other values reuse its compilation."""

    model: dict[str, np.float32]
    optimizer: dict[str, np.float32]
    seed: np.int32
    step: np.int32 = np.int32(0)
    schedule: np.float32 = np.float32(1)

    @classmethod
    def of(cls, experiment: Experiment) -> "Scalars":
        found = config.scalars(experiment.model), config.scalars(experiment.optimizer)
        model, optimizer = jax.tree.map(np.float32, found)
        return cls(model, optimizer, np.int32(experiment.seed))


class Report(NamedTuple):
    values: dict[str, Float[Array, ""]]
    applied: Bool[Array, ""]


def train_step(
    model: Detector,
    optimizer: Optimizer,
    state: State,
    scalars: Scalars,
    images: Images,
    targets: Targets,
) -> tuple[State, Report]:
    """One update, which every device skips if any of them met a non-finite number."""
    model = config.replace_at(model, scalars.model)
    optimizer = config.replace_at(optimizer, scalars.optimizer)
    key = jax.random.key(
        scalars.seed, impl="philox4x32"
    )  # on a CPU, 4 times as fast as the default
    key = jax.random.fold_in(jax.random.fold_in(key, scalars.step), parallel.device_index())

    def share_of_loss(trainable: dict[str, Array]) -> tuple[Array, Losses]:
        variables = state._replace(trainable=trainable).variables
        losses = model.apply(variables, images, targets, True, method="loss", rngs=key)
        assert isinstance(losses, Losses)
        losses = _over_whole_batch(losses)
        return losses.total, losses

    gradients, losses = jax.grad(share_of_loss, has_aux=True)(state.trainable)
    gradients, values, failures = parallel.total(
        (gradients, losses.values, 1 - jnp.int32(losses.ok))
    )
    values["gradient_norm"] = optax.tree.norm(gradients)
    applied = (failures == 0) & jnp.isfinite(values["loss"] + values["gradient_norm"])

    def update(trainable: dict[str, Array], moments: optax.OptState) -> tuple:
        transformation = optimizer.transformation(scalars.schedule)
        updates, moments = transformation.update(gradients, moments, trainable)
        return optax.apply_updates(trainable, updates), moments

    trainable, moments = jax.lax.cond(
        applied, update, lambda *old: old, state.trainable, state.optimizer
    )
    return state._replace(trainable=trainable, optimizer=moments), Report(values, applied)


def _over_whole_batch(losses: Losses) -> Losses:
    """Sums normalisers over devices, so that their shares add up to the whole batch's loss."""
    terms, diagnostics = (
        {
            name: term._replace(normaliser=parallel.total(jax.lax.stop_gradient(term.normaliser)))
            for name, term in group.items()
        }
        for group in (losses.terms, losses.diagnostics)
    )
    return Losses(terms, diagnostics, losses.ok)
