"""Reading annotation files, with errors that name the place."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from jaxdet.errors import UserError

_MAX_NESTING = 100


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8."
        ) from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something, with their numbers."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return [(n, line) for n, line in lines if line.strip(",; \t") and not line.startswith("#")]


def read_json(path: Path) -> Any:
    content = read_bytes(path)
    try:
        return json.loads(content)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        raise UserError(
            f"{path}: not valid JSON ({error}). Repair it or export it again."
        ) from None


def read_xml(path: Path) -> ElementTree.Element:
    """With tags in lower case and without namespaces. Expat fetches no entity, and stops bombs."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise UserError(f"{path}: not valid XML ({error}). Repair it or export it again.") from None
    level = [root]
    for _ in range(_MAX_NESTING):
        for element in level:
            element.tag = element.tag.rpartition("}")[2].lower()
        if not (level := [child for element in level for child in element]):
            return root
    raise _too_deep(path)


def read_yaml(path: Path) -> Any:
    """Only text, lists and mappings: tags run nothing, and a class named "no" keeps its name."""
    text, depth = read_text(path), 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_NESTING:
                raise _too_deep(path)
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML ({error}). Correct that line.") from None


def _too_deep(path: Path) -> UserError:
    return UserError(f"{path}: it nests more than {_MAX_NESTING} levels deep. Export it again.")


@contextmanager
def blaming(path: Path, place: str) -> Iterator[None]:
    """Turns a ValueError into an error that says where it is."""
    try:
        yield
    except UserError:
        raise
    except (ValueError, OverflowError) as error:
        raise UserError(f"{path}{place}: {error}. Correct or remove it.") from None


def fields(line: str) -> list[str]:
    """A comma separates fields, unless something else does: then it is a decimal comma."""
    found = re.split(r",?[\s;]+", line.strip(" \t,;"))
    return [field.replace(",", ".") for field in found] if found[1:] else found[0].split(",")


def numbers(values: Any, what: str, count: int | None = None) -> list[float]:
    """Finite floats, or a ValueError for the caller to place."""
    try:
        parsed = [] if isinstance(values, str) else list(map(float, values))
    except TypeError, ValueError, OverflowError:
        parsed = []
    if not parsed or len(parsed) != (count or len(parsed)) or not math.isfinite(sum(parsed)):
        amount = "a finite number" if count == 1 else f"{count or 'all'} finite numbers"
        raise ValueError(f"{what} must be {amount}, not {str(values)[:80]}")
    return parsed


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", text))


def as_id(value: Any) -> int | str:
    """Ids are typed both as 7 and as "7", even within one file."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() and str(int(value)) == value else value
    if value != int(value):
        raise ValueError(f"an id must be a whole number or text, not {value}")
    return int(value)
