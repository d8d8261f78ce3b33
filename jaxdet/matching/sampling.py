"""A fixed number of queries to learn from, with a limit on the share of positives."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet.config import part, require, require_positive
from jaxdet.matching.dense import BACKGROUND, Assignment


class Drawn(NamedTuple):
    """Positives come first. Slots that could not be filled are not `valid`."""

    indices: Int[Array, "*batch count"]
    valid: Bool[Array, "*batch count"]


@part
@dataclass(frozen=True)
class BalancedSampling:
    """`count` queries an image. Up to `share` of them are positive, and background fills the rest.

    Each kind is taken at even intervals from a random start. So all its queries have the same
    chance, as in a shuffle, and nothing is sorted.
    """

    count: int = 512
    share: float = 0.25

    def __post_init__(self) -> None:
        require_positive(self, "count")
        fits = self.share <= 1 and self.most_positives > 0
        require(fits, f"A share of {self.share} of {self.count} is no number of positives.")

    @property
    def most_positives(self) -> int:
        return int(self.count * self.share)

    def __call__(self, assignment: Assignment, starts: Float[Array, "2"]) -> Drawn:
        """`starts` are two fractions from 0 to 1."""
        slots = jnp.arange(self.count)
        positives, taken = _spread(assignment >= 0, self.most_positives, slots, starts[0])
        negatives, more = _spread(
            assignment == BACKGROUND, self.count - taken, slots - taken, starts[1]
        )
        valid = slots < taken + more
        return Drawn(jnp.where(valid, jnp.where(slots < taken, positives, negatives), 0), valid)


def _spread(
    eligible: Bool[Array, " queries"], most: Array | int, slots: Int[Array, " count"], start: Array
) -> tuple[Int[Array, " count"], Int[Array, ""]]:
    """The query for each slot, and how many slots there are queries for."""
    ranks = eligible.cumsum()
    total, taken = ranks[-1], jnp.minimum(most, ranks[-1]).clip(min=1)
    offset = jnp.minimum((start * total).astype(int), total - 1)
    # (slots * total + offset) // taken, without overflow
    wanted = slots * (total // taken) + (slots * (total % taken) + offset) // taken
    return jnp.searchsorted(ranks, wanted + 1), jnp.minimum(most, total)
