"""Errors that a user can act on."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any


class UserError(ValueError):
    """Bad input. The message names the file, the place and the remedy; commands exit with 2."""


class UnreadableImagesError(UserError):
    """`predictions` has one for every image all the same. Those of the bad ones have an `error`."""

    def __init__(self, message: str, predictions: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.predictions = predictions


class DivergenceError(RuntimeError):
    """Training kept producing non-finite numbers."""


class ResourceError(RuntimeError):
    """Training ran out of memory or of room on the disk."""


def choices(wanted: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: its nearest match, and what there is to choose from."""
    names = list(known)
    nearest = difflib.get_close_matches(wanted, names, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Choose from: {some_of(names, 30)}."


def some_of(names: Iterable[object], limit: int = 5) -> str:
    listed = [str(name) for name in names]
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more
