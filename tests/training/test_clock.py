import math

import numpy as np
import pytest

from jaxdet.training.clock import Position, TimeClock, make_clock
from tests.helpers import tiny_experiment


def test_epochs_become_steps_with_evenly_spread_evaluations():
    experiment = tiny_experiment("").override(epochs=2.5, batch_size=4, evaluations=3)
    clock = make_clock(experiment, 16, Position())
    assert [step for step in range(1, 11) if clock.tick().evaluation] == [4, 7, 10]
    assert clock.progress == 1


@pytest.mark.parametrize("steps", [3, 10, 25, 1001])
def test_a_checkpoint_is_due_in_every_tenth_of_a_run(steps):
    clock = make_clock(tiny_experiment("").override(steps=steps, checkpoints=10), 16, Position())
    due = [step for step in range(1, steps + 1) if clock.tick().checkpoint]
    assert len(due) == min(10, steps) and max(np.diff([0, *due])) == math.ceil(steps / 10)


@pytest.mark.parametrize(("pause", "evaluations"), [(1, 5), (12, 4), (100, 2)])
def test_a_timed_run_fills_its_budget_and_ends_its_schedule(pause, evaluations):
    clock, schedule, done = TimeClock(600, 5, 10, Position()), [], 0
    seconds = 50.0  # start-up and compilation
    while clock.progress < 1:
        schedule.append(clock.progress_before(clock.step + 0.5))
        seconds, due = seconds + 1.3, clock.tick()
        if due.evaluation or clock.step % 2:
            clock.set_time(seconds, 1.3)
        if due.evaluation:
            seconds, done = seconds + pause, done + 1
            clock.evaluated(seconds)
    assert 585 < seconds < 600
    assert done >= evaluations
    assert schedule[0] == 0 and schedule[-1] > 0.98 and schedule == sorted(schedule)


def test_no_time_is_set_aside_to_compile_an_evaluation_again():
    def steps_left(compiling):
        clock = TimeClock(300, 2, 1, Position(50, 0.5, 150))
        clock.set_time(150, 1)
        clock.evaluated(180, compiling)
        return next(n for n in range(1000) if clock.progress_before(50 + n) == 1)

    assert (steps_left(0), steps_left(20)) == (85, 105)
