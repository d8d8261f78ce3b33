"""The gradient of one whole batch's loss, however devices and accumulation divide the batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray

from jaxdet import parallel
from jaxdet.structures import Images, Losses, Targets, Term, Variables
from jaxdet.training.echoing import Features
from jaxdet.training.state import Weights

Terms = dict[str, Term]


class Part(NamedTuple):
    """The images that one device passes through the model at once."""

    key: PRNGKeyArray
    images: Images
    targets: Targets
    features: Features | None = None


Forward = Callable[[Weights, Part], tuple[Losses, Variables]]  # also gives the new statistics


class Sums(NamedTuple):
    """What adds up over parts, once the terms' weights are multiplied in."""

    gradients: dict[str, Array]
    terms: Terms
    diagnostics: Terms
    failures: Int[Array, ""]


def whole_batch(
    forward: Forward, weights: Weights, share: Part, parts: int
) -> tuple[dict[str, Array], Losses, Variables]:
    """The gradients, losses and new statistics, alike on all devices. `share` is this device's."""
    if parts == 1:
        sums, statistics = _one_part(forward, weights, share, None)
    else:
        sums, statistics = _accumulated(forward, weights, share, parts)
    gradients, *groups, failures = parallel.total(sums)
    terms, diagnostics = ({n: t._replace(weight=1.0) for n, t in g.items()} for g in groups)
    return gradients, Losses(terms, diagnostics, failures == 0), parallel.mean(statistics)


def _one_part(
    forward: Forward, weights: Weights, part: Part, normalisers: dict[str, Array] | None
) -> tuple[Sums, Variables]:
    def share_of_loss(params: dict[str, Array]) -> tuple[Array, tuple[Losses, Variables]]:
        losses, statistics = forward(weights._replace(params=params), part)
        whole = normalisers or parallel.total(_normalisers(losses))
        terms = {name: term._replace(normaliser=whole[name]) for name, term in losses.terms.items()}
        return Losses(terms, {}).total, (losses, statistics)

    gradients, (losses, statistics) = jax.grad(share_of_loss, has_aux=True)(weights.params)
    terms, diagnostics = (
        {name: Term(t.weight * t.total, t.normaliser, None) for name, t in group.items()}  # type: ignore[arg-type]
        for group in (losses.terms, losses.diagnostics)
    )
    return Sums(gradients, terms, diagnostics, 1 - jnp.int32(losses.ok)), statistics


def _accumulated(
    forward: Forward, weights: Weights, share: Part, count: int
) -> tuple[Sums, Variables]:
    """A first pass finds the normalisers. It runs only as much of the model as they depend on."""
    rows = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), share[1:])
    parts = Part(jax.random.split(share.key, count), *rows)
    each = jax.lax.map(lambda part: _normalisers(forward(weights, part)[0]), parts)
    normalisers = parallel.total(_summed(each))

    def add(before: tuple[Any, Variables], part: Part) -> tuple[tuple[Any, Variables], Sums]:
        current = weights._replace(statistics=before[1])
        sums, statistics = _one_part(forward, current, part, normalisers)
        return (optax.tree.add(before[0], sums.gradients), statistics), sums._replace(gradients={})

    start = optax.tree.zeros_like(weights.params), weights.statistics
    (gradients, statistics), rest = jax.lax.scan(add, start, parts)
    return _summed(rest)._replace(gradients=gradients), statistics


def _normalisers(losses: Losses) -> dict[str, Array]:
    return jax.lax.stop_gradient({name: term.normaliser for name, term in losses.terms.items()})


def _summed(stacked: Any) -> Any:
    return jax.tree.map(lambda each: each.sum(0), stacked)
