"""Checked changes to a configuration, from Python values or from `key=value` text."""

import ast
import inspect
import numbers
import os
import types
import typing
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from jaxdet.config.tree import PARTS, child_at, is_record, replace_at, signature
from jaxdet.errors import UserError, choices

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_NOT_A_FIT = object()


class _Typed(str):
    """Text from a command line, whose meaning depends on the setting that it is given to."""


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for argument in arguments:
        path, equals, text = argument.partition("=")
        if not equals:
            raise UserError(f"Override '{argument}' has no value. Write key=value, as in seed=1.")
        overrides[path.strip()] = _Typed(text.strip())
    return overrides


def override[T](root: T, overrides: Mapping[str, Any]) -> T:
    """A copy of `root` with new values at dotted paths. Unknown paths and wrong types fail."""
    checked: dict[str, Any] = {}
    # Shallow paths go first, so that a new part and its settings can be given in any order.
    for path in sorted(overrides, key=lambda path: path.count(".")):
        try:
            *parents, key = path.split(".")
            node: Any = root
            for depth, parent in enumerate(parents, 1):
                node = checked.get(".".join(parents[:depth]), child_at(node, parent))
            current = child_at(node, key)
            checked[path] = _convert(overrides[path], _declared_type(node, key, current))
        except UserError as error:
            raise UserError(f"Override '{path}': {error}") from None
    return replace_at(root, checked)


def _declared_type(node: Any, key: str, current: Any) -> Any:
    if isinstance(node, tuple | list):
        return Callable if callable(current) else type(current)
    if isinstance(node, partial):
        node = node.func
    owners = type(node).__mro__ if is_record(node) else (inspect.unwrap(node),)
    for owner in owners:
        if key in (declared := get_annotations(owner, format=Format.FORWARDREF)):
            return declared[key]
    return Any


def _convert(given: Any, declared: Any) -> Any:
    options = typing.get_args(declared) if isinstance(declared, types.UnionType) else (declared,)
    readings = [_literal(given), str(given)] if isinstance(given, _Typed) else [given]
    for value in readings:
        for option in options:
            if (fitted := _fit(value, option)) is not _NOT_A_FIT:
                return fitted
    if names := [name for name in PARTS if any(_fit(name, o) is not _NOT_A_FIT for o in options)]:
        raise UserError(f"'{given}' is not a part that fits here. {choices(str(given), names)}")
    expected = " or ".join(getattr(option, "__name__", str(option)) for option in options)
    raise UserError(f"give it a value of type {expected}, not '{given}'.")


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return _WORDS.get(text.lower(), str(text))


def _fit(value: Any, declared: Any) -> Any:
    kind = typing.get_origin(declared) or declared
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if declared is Any or isinstance(declared, str | ForwardRef):
        return value
    if kind is int:
        return int(value) if is_number and float(value).is_integer() else _NOT_A_FIT
    if kind is float:
        return float(value) if is_number and abs(value) < float("inf") else _NOT_A_FIT
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if kind is tuple:
        entry_type = (*typing.get_args(declared), Any)[0]
        entries = value.split(",") if isinstance(value, str) else value
        entries = entries if isinstance(entries, tuple | list) else [entries]
        fitted = tuple(_fit(entry, entry_type) for entry in entries)
        return _NOT_A_FIT if any(entry is _NOT_A_FIT for entry in fitted) else fitted
    if isinstance(value, str) and kind is not str and value in PARTS:
        return _named_part(PARTS[value], declared)
    return value if isinstance(value, kind) else _NOT_A_FIT


def _named_part(definition: Any, declared: Any) -> Any:
    """The part that a name stands for, if it is of the declared kind."""
    required = [p for p in signature(definition).parameters.values() if p.default is p.empty]
    if required and isinstance(definition, type):
        return _NOT_A_FIT
    if typing.get_origin(declared) is Callable:
        value = definition() if isinstance(definition, type) else definition
        returned = signature(value).return_annotation if callable(value) else None
        return value if returned == typing.get_args(declared)[-1] else _NOT_A_FIT
    value = definition if required else definition()
    return value if isinstance(value, declared) else _NOT_A_FIT
