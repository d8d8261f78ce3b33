"""Parsing one CSV file of boxes, as spreadsheets and people write them."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxdet.data.readers.columns import Columns, understand
from jaxdet.data.readers.files import blaming, fields, is_number, numbers, read_text
from jaxdet.errors import UserError, some_of
from jaxdet.terminal import note

_SEPARATORS = ",;\t| "
_LINES_ABOVE_HEADER = 50
_NOTHING = ("", "nan", "na", "n/a", "null", "none", "[]")
_NO_CLASS = "source|url|date|time|notes?|comments?|annotator|author|pose|domain|index|id|unnamed.*|"


class Table(NamedTuple):
    path: Path
    columns: Columns
    lines: list[int]
    rows: list[list[str]]

    def texts(self, role: str) -> list[str]:
        index = self.columns.roles.get(role)
        return [row[index] for row in self.rows] if index is not None else [""] * len(self.rows)

    def class_names(self) -> list[str]:
        """Without a column that is named as one, the only other column of words, or "object"."""
        names, roles = self.columns.names, self.columns.roles
        if "name" in roles:
            return self.texts("name")
        wordy = [
            index
            for index, name in enumerate(names)
            if index not in roles.values()
            and not re.fullmatch(_NO_CLASS, name)
            and any(row[index] and not is_number(row[index]) for row in self.rows)
        ]
        if wordy[1:]:
            others = some_of(names[index] for index in wordy)
            raise UserError(f"{self.path}: which of {others} is the class? Name it 'class'.")
        instead = f"'{names[wordy[0]]}' is read as one" if wordy else "there is one class"
        note(f"{self.path} has no column 'class', so {instead}.")
        return [row[wordy[0]] if wordy else "object" for row in self.rows]

    def numbers(self, indices: list[int], count: int) -> Float[np.ndarray, "rows count"]:
        """NaN for a row in which all these cells are empty."""
        cells = [[row[index] for index in indices] for row in self.rows]
        if len(indices) < count:
            cells = [fields(cell.strip("[]() ")) for (cell,) in cells]
        self._refuse_unclear_commas(cells)
        values = np.full((len(cells), count), np.nan)
        what = ", ".join(self.columns.names[index] for index in indices)
        for index, own in enumerate(cells):
            try:
                values[index] = numbers([cell.replace(",", ".") for cell in own], what, count)
            except ValueError:
                if not all(cell.lower() in _NOTHING for cell in own):
                    with blaming(self.path, f", line {self.lines[index]}"):
                        raise
        return values

    def _refuse_unclear_commas(self, cells: list[list[str]]) -> None:
        """A comma is decimal, unless each one could set off thousands, or points are in use too."""
        found = {cell: i for i, own in enumerate(cells) for cell in own if "," in cell}
        if found and (
            all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in found)
            or any("." in cell for own in cells for cell in own)
        ):
            cell, index = next(iter(found.items()))
            raise UserError(
                f"{self.path}, line {self.lines[index]}: the comma in '{cell}' could mark decimals "
                "or thousands. Write numbers with a decimal point and no grouping."
            )


def parse(path: Path) -> Table | None:
    """None, if no line near the top names an image and a box."""
    lines = list(io.StringIO(read_text(path), newline=""))
    headers = (
        (index, separator, columns)
        for index, line in islice(enumerate(lines), _LINES_ABOVE_HEADER)
        for separator in _SEPARATORS
        if (columns := understand([name.strip() for name in line.split(separator)]))
    )
    for index, separator, _ in headers:
        reader = csv.reader(lines[index:], delimiter=separator, skipinitialspace=True, strict=True)
        try:
            rows = [(index + reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            place = f"{path}, line {index + reader.line_num}"
            raise UserError(f"{place}: not valid CSV ({error}). Check its quotes.") from None
        _, header = rows[0]
        if columns := understand(header):
            kept = {line: row for line, row in rows if any(row) and row != header}
            return Table(path, columns, list(kept), [_fit(path, header, *r) for r in kept.items()])
    return None


def _fit(path: Path, header: list[str], line: int, row: list[str]) -> list[str]:
    if any(row[len(header) :]):
        raise UserError(
            f"{path}, line {line}: it has {len(row)} cells, and the header {len(header)}. "
            "Put quotes around a cell that holds the separator."
        )
    return row + [""] * (len(header) - len(row))
