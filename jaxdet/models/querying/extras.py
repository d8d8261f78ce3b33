"""Queries that join the decoder only in training. The matching queries never see them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxdet.config import name_of, part, require, require_positive
from jaxdet.detector import Detector
from jaxdet.layers.tokens import Tokens
from jaxdet.losses import SetLoss
from jaxdet.matching import Predictions
from jaxdet.structures import Losses, Targets

Sizes = Int[Array, "batch 2"]


class Extra(NamedTuple):
    """Queries that see their own group and, if they `see_matching`, the matching queries."""

    tokens: Tokens
    groups: Int[Array, "batch queries"]
    see_matching: bool
    losses: Callable[[SetLoss, Predictions], Losses]


class TrainingQueries(nn.Module, ABC):
    @abstractmethod
    def __call__(self, matching: Tokens, targets: Targets, sizes: Sizes, classes: int) -> Extra: ...


class Extended(NamedTuple):
    """The matching queries, then each extra's."""

    tokens: Tokens
    extras: dict[str, Extra]

    def losses(
        self, criterion: SetLoss, layers: Predictions, targets: Targets, sizes: Sizes
    ) -> Losses:
        counts = [extra.groups.shape[1] for extra in self.extras.values()]
        ends = accumulate([0, layers.boxes.shape[2] - sum(counts), *counts])
        matching, *others = (layers.queries(slice(*span)) for span in pairwise(ends))
        losses = criterion(matching, targets, sizes)
        for (name, extra), own in zip(self.extras.items(), others, strict=True):
            losses = losses.including(name, extra.losses(criterion, own))
        return losses


def extend(
    model: Detector,
    makers: Sequence[TrainingQueries],
    matching: Tokens,
    targets: Targets | None,
    sizes: Sizes,
) -> Extended:
    """Without targets there is nothing to add, though the makers' parameters are initialised."""
    names = [getattr(maker, "label", None) or name_of(maker) for maker in makers]
    require(len(set(names)) == len(names), f"Give each of `extras` its own label, not {names}.")
    if model.is_initializing():
        none = jnp.zeros((len(sizes), 1), int)
        for maker in makers:
            maker(
                matching,
                Targets(jnp.ones((*none.shape, 4)), none, none > 0),
                sizes,
                model.num_classes,
            )
    if targets is None or not makers:
        return Extended(matching, {})
    extras = [maker(matching, targets, sizes, model.num_classes) for maker in makers]
    return Extended(_joined(matching, extras), dict(zip(names, extras, strict=True)))


def _joined(matching: Tokens, extras: list[Extra]) -> Tokens:
    sets = [_in_full(matching), *(_in_full(extra.tokens) for extra in extras)]
    tokens = jax.tree.map(lambda *each: jnp.concatenate(each, axis=1), *sets)
    counts = [own.content.shape[1] for own in sets]
    owner = np.repeat(np.arange(len(sets)), counts)
    see_matching = np.repeat([False, *(extra.see_matching for extra in extras)], counts)
    groups = jnp.hstack([jnp.zeros(sets[0].content.shape[:2], int), *(e.groups for e in extras)])
    together = (owner[:, None] == owner) & (groups[:, :, None] == groups[:, None])
    return tokens._replace(visible=together | (see_matching[:, None] & (owner == 0)))


def _in_full(tokens: Tokens) -> Tokens:
    valid = jnp.ones(tokens.content.shape[:2], bool) if tokens.valid is None else tokens.valid
    positions = jnp.broadcast_to(tokens.positions, tokens.content.shape)
    return tokens._replace(positions=positions, valid=valid)


class _Copies(TrainingQueries):
    """Copies of the matching queries, which learned offsets set apart."""

    @nn.nowrap
    def copies(self, matching: Tokens, copies: int) -> Tokens:
        _, count, width = matching.content.shape
        table = self.param("offsets", nn.initializers.normal(1), (2, copies, width))
        content, positions = table.repeat(count, axis=1)
        tiled = jax.tree.map(lambda x: jnp.concatenate([x] * copies, axis=1), _in_full(matching))
        return tiled._replace(
            content=tiled.content + content, positions=tiled.positions + positions
        )


@part
class QueryGroups(_Copies):
    """Group DETR: each of `count` more groups is matched one to one, on its own."""

    count: int = 10
    label = "groups"

    def __post_init__(self) -> None:
        require_positive(self, "count")
        super().__post_init__()

    @nn.compact
    def __call__(self, matching: Tokens, targets: Targets, sizes: Sizes, classes: int) -> Extra:
        batch, each, _ = matching.content.shape

        def as_images(x: Array) -> Array:
            return x.reshape(len(x), batch * self.count, each, *x.shape[3:])

        def losses(criterion: SetLoss, layers: Predictions) -> Losses:
            repeated = jax.tree.map(lambda x: x.repeat(self.count, axis=0), (targets, sizes))
            return criterion(jax.tree.map(as_images, layers), *repeated)

        groups = jnp.tile(jnp.arange(self.count).repeat(each), (batch, 1))
        return Extra(self.copies(matching, self.count), groups, False, losses)


@part
class OneToMany(_Copies):
    """H-DETR: `times` as many queries again, of which `repeats` are matched to each object."""

    times: int = 5
    repeats: int = 6
    label = "many"

    def __post_init__(self) -> None:
        require_positive(self, "times", "repeats")
        super().__post_init__()

    @nn.compact
    def __call__(self, matching: Tokens, targets: Targets, sizes: Sizes, classes: int) -> Extra:
        def losses(criterion: SetLoss, layers: Predictions) -> Losses:
            repeated = jax.tree.map(lambda x: jnp.repeat(x, self.repeats, axis=1), targets)
            return criterion(layers, repeated, sizes)

        tokens = self.copies(matching, self.times)
        return Extra(tokens, jnp.zeros(tokens.content.shape[:2], int), False, losses)
