"""Which configurations can share a compiled program."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from jaxdet.config.tree import children, is_record, replace_at, scalars


@dataclass(frozen=True)
class Structure[T]:
    """Equal for configurations that differ only in `scalar` fields. `example` is one of them."""

    example: T = field(compare=False)
    key: Hashable

    @classmethod
    def of(cls, node: T) -> Structure[T]:
        return cls(node, _key(replace_at(node, dict.fromkeys(scalars(node), 0.0))))


def _key(node: Any) -> Any:
    if is_record(node):
        return type(node), _key(children(node))
    if isinstance(node, partial):
        return partial, _key((node.func, node.args, node.keywords))
    if isinstance(node, Mapping):
        return frozenset((key, _key(value)) for key, value in node.items())
    if isinstance(node, tuple | list):
        return tuple(map(_key, node))
    # Anything else equals only itself. `example` keeps it alive, so its id is not used again.
    return (type(node), node) if isinstance(node, str | int | float) else id(node)
