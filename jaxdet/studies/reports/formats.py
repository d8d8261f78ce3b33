"""Tables as CSV, Markdown and LaTeX. In each, a name stays text."""

import csv
import io
import math
import re
from collections.abc import Sequence

from jaxdet.studies.reports.cells import Cell, Measured, Table
from jaxdet.terminal import printable

_FORMULA = re.compile(r"^(?=\s*[=+\-@])")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After the end of a row, [ and * would be read as its options.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$"}
)


def to_csv(table: Table) -> str:
    """Numbers are not rounded for reading, and an interval takes two more columns."""
    columns = range(len(table.header))
    wide = [any(isinstance(row[index], Measured) for row in table.rows) for index in columns]
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(
        f"{name}{end}"
        for name, has_interval in zip(table.header, wide, strict=True)
        for end in (("", " low", " high") if has_interval else ("",))
    )
    for row in table.rows:
        writer.writerow(field for pair in zip(row, wide, strict=True) for field in _fields(*pair))
    return file.getvalue()


def to_markdown(table: Table) -> str:
    header, *rows = ([escape_markdown(text) for text in row] for row in table.as_text())
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def to_latex(table: Table) -> str:
    """A `tabular`, with the rules of the booktabs package."""
    header, *rows = (
        " & ".join(text.translate(_LATEX) for text in row) + r" \\" for row in table.as_text()
    )
    columns = "l" + "r" * (len(table.header) - 1)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([f"% {table.caption}", *lines, r"\bottomrule", r"\end{tabular}", ""])


def _fields(cell: Cell, has_interval: bool) -> Sequence[str]:
    if isinstance(cell, Measured):
        return [_field(number) for number in cell.estimate]
    return [_field(cell), "", ""] if has_interval else [_field(cell)]


def _field(cell: Cell) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:.8g}"
    # A spreadsheet would run text that starts like a formula.
    return "" if cell is None else _FORMULA.sub("'", printable(str(cell)))
