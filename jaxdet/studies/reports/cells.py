"""Tables, apart from the format that they are written in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxdet.studies.comparing.statistics import Estimate
from jaxdet.terminal import printable


class Measured(NamedTuple):
    """An estimate, and how it reads."""

    estimate: Estimate
    text: str

    def __str__(self) -> str:
        return self.text


Cell = str | int | float | Measured | None


class Table(NamedTuple):
    name: str
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_text(self) -> list[list[str]]:
        """The header, then the rows."""
        return [[_text(cell) for cell in row] for row in (self.header, *self.rows)]


def with_margin(estimate: Estimate, form: str = ".1f") -> Measured:
    margin = estimate.high - estimate.value
    suffix = "" if math.isnan(margin) else f" ± {margin:{form.lstrip('+')}}"
    return Measured(estimate, f"{estimate.value:{form}}{suffix}")


def as_factor(estimate: Estimate) -> Measured:
    suffix = "" if math.isnan(estimate.low) else f" ({estimate.low:.2f} to {estimate.high:.2f})"
    return Measured(estimate, f"{estimate.value:.2f}x{suffix}")


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.1f}"
    return "-" if cell is None else printable(str(cell))
