"""Names for experiments, made from what differs between their stored descriptions."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

Settings = dict[str, Any]  # an experiment's fields, as `config.describe` stores them

_OBVIOUS_PREFIX = re.compile(r"^(model\.criterion\.|model\.|optimizer\.)")
_SETTINGS_AT_ONCE = 3


def setting(path: str, text: str) -> str:
    return f"{_OBVIOUS_PREFIX.sub('', path)}={text}"


def join(pieces: Iterable[str]) -> str:
    return ", ".join(filter(None, pieces))


def brief(stored: Any, exact: bool = False) -> str:
    """A stored value in a word. Parts lose their settings."""
    if isinstance(stored, list):
        return "+".join(brief(entry, exact) for entry in stored) or "none"
    if isinstance(stored, dict) and "part" in stored:
        return (
            f"{stored['part']}#{stored['code']}" if exact and "code" in stored else stored["part"]
        )
    if isinstance(stored, float) and not exact:
        return f"{stored:.4g}"
    return PurePath(stored).name or stored if isinstance(stored, str) and not exact else str(stored)


def varying(nodes: Mapping[int, Any], path: str = "") -> Iterator[tuple[str, dict[int, str]]]:
    """Each path at which the nodes differ, with its value in those that have it."""
    if len(nodes) < 2 or all(node == next(iter(nodes.values())) for node in nodes.values()):
        return
    kinds = grouped(nodes, lambda index: brief(nodes[index], exact=True))
    if len(kinds) > 1:
        exact = len({brief(node) for node in nodes.values()}) < len(kinds)
        yield path, {index: brief(node, exact) for index, node in nodes.items()}
    for alike in kinds:
        inner = {index: _children(nodes[index]) for index in alike}
        for key in dict.fromkeys(key for children in inner.values() for key in children):
            below = {index: children.get(key, "default") for index, children in inner.items()}
            yield from varying(below, f"{path}.{key}".lstrip("."))


def differences(settings: Mapping[int, Settings]) -> dict[str, dict[int, str]]:
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for path, texts in varying({i: {"part": "", "with": own} for i, own in settings.items()}):
        found[path] |= texts
    return found


def tell_apart(labels: Sequence[str], settings: Sequence[Settings]) -> list[str]:
    """Extends equal labels with settings, until only those of equal settings are equal."""
    extended = list(labels)
    for namesakes in grouped(range(len(labels)), labels.__getitem__):
        found = differences({index: settings[index] for index in namesakes})
        shared = [path for path, texts in found.items() if len(texts) == len(namesakes)]
        for index in namesakes:
            added = [setting(path, found[path][index]) for path in shared[:_SETTINGS_AT_ONCE]]
            extended[index] = join([labels[index], *added])
    return tell_apart(extended, settings) if len(set(extended)) > len(set(labels)) else [*labels]


def canonical(stored: Any) -> str:
    return json.dumps(stored, sort_keys=True)


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _children(stored: Any) -> dict[str, Any]:
    if not isinstance(stored, list):
        return stored.get("with", {}) if isinstance(stored, dict) else {}
    names = [_children(entry).get("name") or brief(entry) for entry in stored]
    keys = names if len(set(names)) == len(names) else range(len(stored))
    return dict(zip(map(str, keys), stored, strict=True))
