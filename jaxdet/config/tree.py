"""Parts, their settings, and the dotted paths that lead to them."""

import dataclasses
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from jaxdet.errors import UserError, choices

PARTS: dict[str, Any] = {}
_FLAX_FIELDS = ("parent", "name")


class Opaque:
    """A value that has no settings, and that a run folder records only by its `repr`."""


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """A user's annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def part[T](definition: T) -> T:
    """Lets overrides and run folders refer to a class or function by its name.

    A user's namesake never displaces one of jaxdet's, which a stored run would then load instead.
    """
    name = definition.__name__  # type: ignore[attr-defined]
    if _is_ours(definition) or not _is_ours(PARTS.get(name)):
        PARTS[name] = definition
    return definition


def _is_ours(definition: Any) -> bool:
    return getattr(definition, "__module__", "").startswith("jaxdet.")


def scalar(default: float) -> Any:
    """A field that enters the compiled step as data, so that changing it compiles nothing."""
    return dataclasses.field(default=default, metadata={"scalar": True})


def optional(default: Any = None, *, scalar: bool = False) -> Any:
    """A field that is stored only when it is changed, so that runs from before it still match."""
    return dataclasses.field(default=default, metadata={"optional": True, "scalar": scalar})


def unstored(default: Any) -> Any:
    """A field that cannot change a run's result, and is no part of its identity."""
    return dataclasses.field(default=default, metadata={"unstored": True})


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_positive(record: Any, *fields: str) -> None:
    for field in fields:
        value = getattr(record, field)
        require(value is None or value > 0, f"{field} must be above 0, not {value}.")


def name_of(node: Any) -> str:
    """What an entry of a list is called in dotted paths and in logs."""
    if isinstance(node, partial):
        return name_of(node.func)
    return getattr(node, "name", None) or getattr(node, "__name__", type(node).__name__)


def is_record(node: Any) -> bool:
    return dataclasses.is_dataclass(node) and not isinstance(node, type | Opaque)


def children(node: Any) -> dict[str, Any]:
    """A dataclass's fields, a list's entries or a function's options, by path segment."""
    if is_record(node):
        hidden = _FLAX_FIELDS if hasattr(node, "is_initializing") else ()
        names = (field.name for field in dataclasses.fields(node) if field.init)
        return {name: getattr(node, name) for name in names if name not in hidden}
    if isinstance(node, tuple | list):
        names_or_indices = [name_of(entry) for entry in node]
        if len(set(names_or_indices)) < len(node) or not all(map(_is_part, node)):
            names_or_indices = [str(index) for index in range(len(node))]
        return dict(zip(names_or_indices, node, strict=True))
    if callable(node) and inspect.isfunction(inspect.unwrap(getattr(node, "func", node))):
        options = signature(node).parameters.values()
        return {o.name: o.default for o in options if o.default is not o.empty}
    return {}


def walk(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    yield path, node
    for key, child in children(node).items():
        yield from walk(child, f"{path}.{key}".lstrip("."))


def scalars(root: Any) -> dict[str, float]:
    """The value of every `scalar` field under `root`, by path."""
    return {
        f"{path}.{field.name}".lstrip("."): float(getattr(node, field.name))
        for path, node in walk(root)
        if is_record(node)
        for field in dataclasses.fields(node)
        if field.metadata.get("scalar") and getattr(node, field.name) is not None
    }


def child_at(node: Any, key: str) -> Any:
    known = children(node)
    if not known:
        raise UserError(f"it holds {node!r}, which has no setting '{key}'. Set it as a whole.")
    if key not in known:
        raise UserError(f"{name_of(node)} has no setting '{key}'. {choices(key, known)}")
    return known[key]


def with_children(node: Any, changes: Mapping[str, Any]) -> Any:
    if is_record(node):
        return dataclasses.replace(node, **changes)
    if isinstance(node, tuple | list):
        return tuple({**children(node), **changes}.values())
    return partial(node, **changes) if changes else node


def replace_at[T](root: T, values: Mapping[str, Any]) -> T:
    """A copy of `root` with these values at these paths. All change at once, unchecked."""
    changes: dict[str, Any] = {}
    deeper: dict[str, dict[str, Any]] = {}
    for path, value in values.items():
        key, _, rest = path.partition(".")
        if rest:
            deeper.setdefault(key, {})[rest] = value
        else:
            changes[key] = value
    for key, nested in deeper.items():
        changes[key] = replace_at(changes.get(key, child_at(root, key)), nested)
    return with_children(root, changes)


def _is_part(node: Any) -> bool:
    return is_record(node) or callable(node)
