"""Configurations as JSON. Parts are stored by short name, and rebuilding imports nothing."""

import dataclasses
import hashlib
import inspect
import numbers
import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from jaxdet.config.tree import PARTS, Opaque, children, is_record, walk
from jaxdet.errors import UserError


def describe(node: Any) -> Any:
    """JSON data that `rebuild` turns back into `node`. Users' own parts are only identified."""
    if node is None or isinstance(node, bool | str):
        return node
    if isinstance(node, numbers.Real):
        return int(node) if isinstance(node, numbers.Integral) else float(node)
    if isinstance(node, os.PathLike):
        return os.fspath(node)
    if isinstance(node, Opaque):
        return repr(node)
    if isinstance(node, tuple | list):
        return [describe(entry) for entry in node]
    if isinstance(node, Mapping):
        return {"mapping": [[describe(key), describe(value)] for key, value in node.items()]}
    settings = children(node) if is_record(node) else getattr(node, "keywords", {})
    for field in dataclasses.fields(node) if is_record(node) else ():
        is_unchanged = field.metadata.get("optional") and settings[field.name] == field.default
        if is_unchanged or field.metadata.get("unstored"):
            del settings[field.name]
    return _identity(node) | {"with": {key: describe(value) for key, value in settings.items()}}


def rebuild(stored: Any, custom: Any = None) -> Any:
    """The described value. Parts that jaxdet does not ship are looked up in the tree `custom`."""
    if isinstance(stored, list):
        return tuple(rebuild(entry, custom) for entry in stored)
    if not isinstance(stored, dict):
        return stored
    if "mapping" in stored:
        return dict(rebuild(stored["mapping"], custom))
    definition = _find(stored, custom)
    settings = {key: rebuild(value, custom) for key, value in stored["with"].items()}
    if isinstance(definition, type) and hasattr(definition, "__dataclass_fields__"):
        return definition(**settings)
    return partial(definition, **settings) if settings else definition


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Where two descriptions differ, in words."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict) and old.get("part") == new.get("part"):
        for key in old | new:
            inner = path if key == "with" else f"{path}.{key}".lstrip(".")
            yield from differences(old.get(key), new.get(key), inner)
    else:
        yield f"{path} was {_brief(old)} and is now {_brief(new)}"


def _brief(stored: Any) -> str:
    if isinstance(stored, list):
        return f"[{', '.join(map(_brief, stored))}]"
    return str(stored.get("part", stored) if isinstance(stored, dict) else stored)


def _definition(node: Any) -> Any:
    if is_record(node):
        return type(node)
    return node.func if isinstance(node, partial) and not node.args else node


def _identity(node: Any) -> dict[str, str]:
    definition = _definition(node)
    name = getattr(definition, "__name__", type(definition).__name__)
    if PARTS.get(name) is definition:
        return {"part": name}
    return {"part": name, "code": _code_digest(definition)}


def _code_digest(definition: Any) -> str:
    """Changes when a user's part is edited, or is made with other plain values."""
    return hashlib.sha256(repr(list(_facts(definition))).encode()).hexdigest()[:12]


def _facts(definition: Any) -> Iterator[Any]:
    function = inspect.unwrap(definition) if callable(definition) else None
    if isinstance(definition, partial):
        yield describe((definition.func, definition.args))
    elif inspect.isfunction(function):
        if Path(function.__code__.co_filename).is_file():
            closure = inspect.getclosurevars(function)
            yield inspect.getsource(function), _plain(closure.nonlocals), _plain(closure.globals)
    elif isinstance(definition, type):
        yield _plain(vars(definition))
        for method in filter(inspect.isfunction, vars(definition).values()):
            yield from _facts(method)
    else:
        yield _plain(getattr(definition, "__dict__", {}))
        yield from _facts(type(definition))


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    public = (name for name in sorted(values) if not name.startswith("__"))
    return {name: values[name] for name in public if isinstance(values[name], str | float | int)}


def _find(stored: dict[str, Any], custom: Any) -> Any:
    name = stored["part"]
    if "code" not in stored:
        if name not in PARTS:
            raise UserError(
                f"this version of jaxdet has no part '{name}'. Upgrade jaxdet or, if the part is "
                "your own, name the file that defines it with --experiment."
            )
        return PARTS[name]
    namesakes = {
        identity.get("code"): _definition(node)
        for _, node in walk(custom)
        if (identity := _identity(node))["part"] == name
    }
    if stored["code"] in namesakes or len(namesakes) == 1:
        return namesakes.get(stored["code"], next(iter(namesakes.values())))
    raise UserError(
        f"the model uses the custom part '{name}'. Name the experiment file that defines it: "
        "--experiment FILE, or jaxdet.load(run, experiment=FILE)."
    )
