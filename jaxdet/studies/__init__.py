"""Sweeps, and comparisons of the runs that they leave."""

from jaxdet.studies.reports import compare
from jaxdet.studies.sweeps import Search, grid, over_seeds, sweep

__all__ = ["Search", "compare", "grid", "over_seeds", "sweep"]
