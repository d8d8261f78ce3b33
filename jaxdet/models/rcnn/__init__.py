"""Two-stage detectors: proposals, then a closer look at each."""
