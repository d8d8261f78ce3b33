"""Experiments are trees of frozen dataclasses and functions. This package edits and stores them."""

from jaxdet.config.overrides import override, parse_overrides
from jaxdet.config.storage import describe, differences, rebuild
from jaxdet.config.structure import Structure
from jaxdet.config.tree import (
    Opaque,
    name_of,
    optional,
    part,
    replace_at,
    require,
    require_positive,
    scalar,
    scalars,
    unstored,
    walk,
)

__all__ = [
    "Opaque",
    "Structure",
    "describe",
    "differences",
    "name_of",
    "optional",
    "override",
    "parse_overrides",
    "part",
    "rebuild",
    "replace_at",
    "require",
    "require_positive",
    "scalar",
    "scalars",
    "unstored",
    "walk",
]
