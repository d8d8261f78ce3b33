"""From a declared sweep to a folder of runs."""

from jaxdet.studies.sweeps.declaring import Search, grid, over_seeds
from jaxdet.studies.sweeps.running import Outcome, sweep

__all__ = ["Outcome", "Search", "grid", "over_seeds", "sweep"]
