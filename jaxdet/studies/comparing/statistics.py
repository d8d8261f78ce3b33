"""Means and ratios over seeds, with 95% confidence intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

_UPPER_QUANTILE = 0.975


class Estimate(NamedTuple):
    """The ends are NaN where there is only one seed."""

    value: float
    low: float = math.nan
    high: float = math.nan


def mean_and_margin(samples: Float[np.ndarray, "seeds ..."]) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and half the width of Student's interval for it."""
    centre, seeds = samples.mean(axis=0), len(samples)
    if seeds < 2:
        return centre, np.full_like(centre, math.nan)
    error = samples.std(axis=0, ddof=1) / math.sqrt(seeds)
    return centre, stdtrit(seeds - 1, _UPPER_QUANTILE) * error


def mean(samples: Sequence[float]) -> Estimate:
    return _around(*map(float, mean_and_margin(np.array(samples, float))))


def difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The first mean minus the second, with Welch's interval."""
    centre = float(np.mean(first) - np.mean(second))
    seeds = np.array([len(first), len(second)])
    if seeds.min() < 2:
        return Estimate(centre)
    variances = np.array([np.var(first, ddof=1), np.var(second, ddof=1)]) / seeds
    if not variances.any():
        return _around(centre, 0)
    freedom = variances.sum() ** 2 / (variances**2 / (seeds - 1)).sum()
    return _around(centre, float(stdtrit(freedom, _UPPER_QUANTILE) * np.sqrt(variances.sum())))


def ratio(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The first geometric mean over the second, with Welch's interval on the logarithms."""
    logarithm = difference(np.log(first).tolist(), np.log(second).tolist())
    return Estimate(*np.exp(logarithm).tolist())


def _around(centre: float, margin: float) -> Estimate:
    return Estimate(centre, centre - margin, centre + margin)
