"""From a declared sweep to a folder of runs."""

from jaxdet.studies.sweeps.running import Outcome, sweep

__all__ = ["Outcome", "sweep"]
