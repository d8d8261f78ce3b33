"""Sweeps, and comparisons of the runs that they leave."""

from jaxdet.studies.declaring import Search, grid, over_seeds

__all__ = ["Search", "grid", "over_seeds"]
