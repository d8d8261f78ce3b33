"""A partial solution, as every solver builds it."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet.matching.problem import Problem
from jaxdet.ops.vectors import Index, put


class Assignment(NamedTuple):
    """Who holds what, with -1 for nothing, and the surcharge on each contested column."""

    column: Int[Array, " rows"]
    owner: Int[Array, " columns"]
    price: Float[Array, " columns"]

    @classmethod
    def empty(cls, problem: Problem) -> Self:
        return cls(
            column=jnp.full(len(problem.real), -1, jnp.int32),
            owner=jnp.full(problem.columns, -1, jnp.int32),
            price=jnp.zeros(problem.columns, jnp.float32),
        )

    @classmethod
    def of(cls, column: Int[Array, " rows"], price: Float[Array, " columns"]) -> Self:
        rows = jnp.arange(len(column), dtype=jnp.int32)
        owner = jnp.full(len(price), -1, jnp.int32).at[column]
        return cls(column, owner.set(rows, mode="drop", wrap_negative_indices=False), price)

    def waiting(self, problem: Problem) -> Bool[Array, " rows"]:
        return problem.real & (self.column < 0)

    def assign(self, row: Index, column: Index) -> Self:
        """Pairs the two, and frees their former partners."""
        return self._replace(
            column=put(put(self.column, self.owner[column], -1), row, column),
            owner=put(put(self.owner, self.column[row], -1), column, row),
        )
