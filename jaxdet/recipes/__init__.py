"""Named experiments. On the command line, `detr_tiny` is `detr-tiny`."""

from collections.abc import Callable

from jaxdet.recipes.detr_family import detr, detr_tiny, quickstart
from jaxdet.training import Experiment

__all__ = ["RECIPES", "detr", "detr_tiny", "quickstart"]

RECIPES: dict[str, Callable[[], Experiment]] = {
    recipe.__name__.replace("_", "-"): recipe for recipe in (quickstart, detr, detr_tiny)
}
