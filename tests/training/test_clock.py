from types import SimpleNamespace

import pytest

from jaxdet.training.clock import Position, TimeClock, make_clock
from tests.helpers import tiny_experiment


def test_epochs_become_steps_with_evenly_spread_evaluations():
    experiment = tiny_experiment("").override(epochs=2.5, batch_size=4, evaluations=3)
    clock = make_clock(experiment, 16, Position(), SimpleNamespace(origin=0))
    assert [step for step in range(1, 11) if clock.tick()] == [4, 7, 10]
    assert clock.position.progress == 1


@pytest.mark.parametrize(("pause", "evaluations"), [(1, 5), (12, 4), (100, 2)])
def test_a_timed_run_fills_its_budget_and_ends_its_schedule(pause, evaluations):
    watch = SimpleNamespace(seconds=50.0)  # start-up and compilation
    clock, schedule, done = TimeClock(600, 5, Position(), watch), [], 0
    while clock.position.progress < 1:
        schedule.append(clock.schedule_progress)
        watch.seconds += 1.3
        if clock.tick():
            watch.seconds, done = watch.seconds + pause, done + 1
            clock.evaluated()
    assert 585 < watch.seconds < 600
    assert done >= evaluations
    assert schedule[0] == 0 and schedule[-1] > 0.98 and schedule == sorted(schedule)
