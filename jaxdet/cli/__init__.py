"""The `jaxdet` command: argument parsing and printing only."""

import sys

from jaxdet.cli.commands import app
from jaxdet.errors import DivergenceError, UserError


def main(arguments: list[str] | None = None) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name="jaxdet")
    except (UserError, DivergenceError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
