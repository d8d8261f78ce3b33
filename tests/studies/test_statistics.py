import math

import numpy as np
import pytest
from scipy import stats

from jaxdet.studies.comparing import statistics
from jaxdet.studies.comparing.curves import Curve, mean_curve, reach, read_curves

T_WITH_2_DEGREES, T_WITH_4_DEGREES = 4.3027, 2.7764  # from a table of Student's t, at 97.5%


def curve(steps, values, step_seconds=0.5):
    steps = np.array(steps, float)
    return Curve(steps, steps / 100, steps * step_seconds, np.array(values, float))


def test_worked_cases():
    margin = T_WITH_2_DEGREES * 2 / math.sqrt(3)
    assert statistics.mean([10, 12, 14]) == pytest.approx((12, 12 - margin, 12 + margin), abs=1e-3)
    margin = T_WITH_4_DEGREES * math.sqrt(2 / 3)
    gain = statistics.difference([11, 12, 13], [1, 2, 3])
    assert gain == pytest.approx((10, 10 - margin, 10 + margin), abs=1e-3)
    speed_up = statistics.ratio([400, 800, 1600], [100, 200, 400])
    assert speed_up == pytest.approx((4, 4 / 2**margin, 4 * 2**margin), rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_intervals_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.lognormal(3, rng.uniform(0.1, 1), rng.integers(2, 9)) for _ in range(2))
    assert statistics.mean(a)[1:] == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert statistics.difference(a, b)[1:] == pytest.approx(welch)
    welch = stats.ttest_ind(np.log(a), np.log(b), equal_var=False).confidence_interval()
    assert statistics.ratio(a, b) == pytest.approx(
        (stats.gmean(a) / stats.gmean(b), *np.exp(welch))
    )


def test_one_seed_has_no_interval_and_equal_seeds_an_empty_one():
    for estimate in (statistics.mean([3]), statistics.difference([4, 6], [2])):
        assert estimate.value == 3 and np.isnan(estimate[1:]).all()
    assert statistics.ratio([6, 6], [2, 2]) == pytest.approx((3, 3, 3))


def test_the_first_crossing_is_interpolated():
    dips = curve([100, 200, 300, 400], [10, 30, 20, 50])
    assert reach(dips, 25) == (175, 87.5, None)
    assert reach(dips, 30) == (200, 100, None)
    assert reach(dips, 35) == (350, 175, None)
    assert reach(dips, 5) == (100, 50, "sooner")
    assert reach(dips, 51) == (400, 200, "later")


def test_timed_runs_are_lined_up_by_their_progress():
    mean = mean_curve([curve([50, 100], [10, 20]), curve([100, 200, 300], [10, 30, 40])])
    assert mean.curve.steps.tolist() == [100, 200] and mean.curve.values.tolist() == [15, 30]
    assert mean.margin == pytest.approx([12.706 * 5, 12.706 * 10], rel=1e-4)


def test_training_time_sums_the_steps():
    def lines(*extras):
        stamps = zip((1, 10, 20, 30, 40), (60, 69, 79, 200, 210), extras, strict=True)
        rows = [{"step": s, "epoch": 0, "seconds": t, "loss": 1} | more for s, t, more in stamps]
        return read_curves(rows)["loss"].seconds.tolist()

    assert lines({}, *({"step_seconds": s} for s in (2, 2, 2, 3))) == [2, 20, 40, 60, 90]
    assert lines({}, {}, {}, {}, {}) == [1, 10, 20, 30, 40]  # as stored without `step_seconds`


def test_a_long_loss_curve_is_averaged_and_not_sampled():
    rows = [{"step": s, "epoch": 0, "seconds": s, "loss": s % 2} for s in range(1, 992)]
    thinned = read_curves(rows)["loss"]
    assert thinned.steps[-1] == 991 and thinned.values[1:].tolist() == [0.5] * 99
