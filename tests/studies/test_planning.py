from functools import partial
from pathlib import Path

import numpy as np
import pytest

import jaxdet
from jaxdet import backbones, matching, recipes
from jaxdet.api.experiments import load_study
from jaxdet.config import Structure
from jaxdet.errors import UserError
from jaxdet.studies import grid, over_seeds
from tests.helpers import tiny_detr, tiny_experiment
from tests.studies.made_up import starts

RATE = "optimizer.learning_rate"
FILES = sorted((Path(__file__).parents[2] / "experiments").glob("*.py"))


@pytest.fixture
def names(coco_folder, tmp_path, scripted):
    def plan(entries, **overrides):
        experiment, out = tiny_experiment(coco_folder), tmp_path / "out"
        outcomes = jaxdet.sweep(experiment, out, entries, overrides=overrides, dry_run=True)
        assert not out.exists()
        return [outcome.name for outcome in outcomes]

    return plan


def test_grids_and_seeds():
    assert grid({"a.b": [1, 2]}, c=["xy"]) == [{"a.b": 1, "c": "xy"}, {"a.b": 2, "c": "xy"}]
    assert over_seeds([{"a": 1}, "fcos"], [4, 5]) == [
        {"a": 1, "seed": 4},
        {"a": 1, "seed": 5},
        {"experiment": "fcos", "seed": 4},
        {"experiment": "fcos", "seed": 5},
    ]
    with pytest.raises(UserError, match="a list of values"):
        grid(weights="timm/resnet18.tv_in1k")
    with pytest.raises(UserError, match="to 10000 trials"):
        grid(a=range(10**9), b=range(10**9))


def test_trials_are_named_for_what_they_change(names):
    matcher = "model.criterion.matcher"
    assert names(
        [
            {matcher: matching.greedy, "seed": 2},
            {matcher: matching.auction},
            {matcher: partial(matching.auction, tolerance=0.5)},
            {RATE: np.float32(3e-4), "model.criterion.costs.l1.weight": 1},
            {"model": tiny_detr(queries=5)},
            {"model": tiny_detr(queries=7)},
            {"model.backbone": backbones.resnet18()},
            {"experiment": "detr-tiny"},
            recipes.fcos_tiny,
            recipes.deformable_detr(),
            {"name": "../a b/<c>", "batch_size": 2},
            {"name": "../A b/<c>", "batch_size": 3},
            {},
        ]
    )[:-2] == [
        "matcher=greedy,seed=2",
        "matcher=auction,matcher.tolerance=default,seed=0",
        "matcher=auction,matcher.tolerance=0.5,seed=0",
        "learning_rate=0.0003,costs.l1.weight=1,seed=0",
        "model=Detr,queries=5,seed=0",
        "model=Detr,queries=7,seed=0",
        "backbone=ResNet,seed=0",
        "detr-tiny,seed=0",
        "fcos_tiny,seed=0",
        "DeformableDetr,seed=0",
        "_._a_b_c_,seed=0",
    ]


def test_names_that_differ_only_in_case_get_two_folders(names):
    first, second = names([{"name": "a", RATE: 0.1}, {"name": "A", RATE: 0.2}])
    assert first.casefold() != second.casefold()


def test_overrides_win_over_entries_and_reach_swapped_recipes(names, coco_folder, tmp_path):
    assert names(grid(seed=range(3), epochs=[1, 2]), seed=7, steps=2) == ["seed=7"]
    assert len(names(grid({RATE: [0.1, 0.2]}), optimizer="Sgd")) == 2
    changes = {"steps": 2, "data": coco_folder}
    (outcome,) = jaxdet.sweep("quickstart", tmp_path, ["fcos-tiny"], overrides=changes)
    assert outcome.run.setting("model").depth == 1 and outcome.run.setting("steps") == 2
    assert outcome.run.classes[0].name == "red"


def test_functions_that_would_be_stored_alike_are_not_merged(names):
    schedules = [lambda progress, power=power: (1 - progress) ** power for power in (1, 2)]
    with pytest.raises(UserError, match=r"Entries 1 and 2 .* cannot tell apart"):
        names(grid({"optimizer.schedule": schedules}))


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("[{'seed': 1}, {'optimizer.learning_rat': 1}]", "Entry 2 of the sweep"),
        ("[{'seed': 1}, {'data': 'nowhere'}]", "nowhere: no such file"),
        ("[{'seed': 1}, {'optimizer.frozen': 'tail/*'}]", "'tail/*' matches no parameter"),
        ("[{'seed': 1}, 5]", "Entry 2 of the sweep is 5"),
        ("{'seed': [1, 2]}", "write `sweep = grid("),
        ("[]", "from 1 to 10000 trials"),
        ("None", "no `sweep`"),
        ("Search({'seed': FloatDistribution(-5, 5)}, 3)", "seed must be from 0"),
    ],
)
def test_no_trial_starts_unless_all_are_valid(sweep, message, study_file, tmp_path, jaxdet_command):
    status, _, error = jaxdet_command("sweep", study_file(sweep), "--out", tmp_path / "out")
    assert status == 2 and message in error
    assert not (tmp_path / "out").exists()


def test_only_scalars_leave_the_structure_alone():
    def structure(**changes):
        paths = {f"model.criterion.{k.replace('__', '.')}": v for k, v in changes.items()}
        return Structure.of(recipes.quickstart().override(paths))

    assert structure() == structure(costs__l1__weight=1, losses__giou__weight=0)
    loose = {"matcher": "auction", "matcher__tolerance": 0.5}
    assert structure(**loose) == structure(**loose)
    others = [{}, loose, loose | {"matcher__tolerance": 0.1}, {"costs__class__alpha": 0.5}]
    assert len({structure(**changes) for changes in others}) == len(others)
    # No path leads to these weights, so the step cannot take them as data.
    hidden = [partial(max, matching.L1Cost(weight)) for weight in (1, 2)]
    assert Structure.of(hidden[0]) != Structure.of(hidden[1])


@pytest.mark.parametrize("file", [f for f in FILES if load_study(f)[1]], ids=lambda f: f.stem)
def test_shipped_studies_run_to_their_end(file, coco_folder, tmp_path, scripted):
    outcomes = jaxdet.sweep(file, tmp_path, overrides={"data": coco_folder, "steps": 2})
    assert len(outcomes) == len(starts(tmp_path)) >= 6
    assert {outcome.status for outcome in outcomes} <= {"finished", "pruned"}
