"""Refusing a checkpoint that a converter would misread."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jaxdet.errors import UserError


def check_settings(config: Mapping[str, Any], supported: Mapping[str, Any], source: str) -> None:
    for name, value in supported.items():
        if config.get(name) not in (None, value):
            raise UserError(
                f"{source}: its {name} is {config[name]}, and only {value} is supported."
            )


@contextmanager
def expecting(architecture: str, source: str) -> Iterator[None]:
    """Explains a missing setting or tensor."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"{source} lacks {error}. Give a {architecture} checkpoint.") from None
