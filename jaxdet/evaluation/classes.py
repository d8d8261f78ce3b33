"""Models, datasets and results number their classes differently, so they are joined by name."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from jaxdet.data import Category
from jaxdet.errors import UserError, some_of


def join_classes(
    classes: Sequence[Category], known: Sequence[Category]
) -> Int[np.ndarray, " classes"]:
    """Each class's place in `known`, or -1. Letter case counts only where it has to."""
    exact = {category.name: label for label, category in enumerate(known)}
    loose = {name.casefold(): label for name, label in exact.items()}
    return np.array([exact.get(c.name, loose.get(c.name.casefold(), -1)) for c in classes], int)


def unknown_classes(
    classes: Sequence[Category], known: Sequence[Category], source: str, other: str
) -> list[str]:
    """The classes of `source` that `other` does not have. It is an error if that is all of them."""
    labels = join_classes(classes, known)
    unknown = [category.name for category, label in zip(classes, labels, strict=True) if label < 0]
    if len(unknown) == len(classes):
        raise UserError(
            f"{source}: none of its classes ({some_of(unknown)}) is in {other}, which has "
            f"{some_of(category.name for category in known)}. Classes are joined by name, "
            "so rename them or use matching data."
        )
    return unknown
