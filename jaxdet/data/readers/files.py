"""Reading annotation files, with errors that name the place."""

import json
import math
from pathlib import Path
from typing import Any

from jaxdet.errors import UserError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8."
        ) from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something, with their numbers."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path}: not valid JSON ({error}). Repair it or export it again."
        ) from None


def numbers(values: Any, what: str, count: int | None = None) -> list[float]:
    """Finite floats, or a ValueError for the caller to place."""
    try:
        parsed = [] if isinstance(values, str) else list(map(float, values))
    except (TypeError, ValueError, OverflowError):
        parsed = []
    if not parsed or len(parsed) != (count or len(parsed)) or not math.isfinite(sum(parsed)):
        amount = "a finite number" if count == 1 else f"{count or 'all'} finite numbers"
        raise ValueError(f"{what} must be {amount}, not {str(values)[:80]}")
    return parsed
