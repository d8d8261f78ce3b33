"""A sweep against a loop of separate commands, and the comparison of many runs."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import print_header, print_row
from benchmarks.processes import command
from jaxdet.training import Run

STEPS, RATES, SEEDS = 50, (1e-3, 2e-3), range(4)
STUDY = f"""
from jaxdet import recipes
from jaxdet.studies import grid

experiment = recipes.quickstart().override(steps={STEPS})
sweep = grid({{"optimizer.learning_rate": {RATES}}}, seed={SEEDS})
"""
RUNS, LINES, EVALUATIONS = 200, 1000, 20


def run(rng: np.random.Generator) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        example = time_eight_trials(folder)
        print_header("Runs", "Groups", "Losses", "`jaxdet compare`, s")
        for groups, losses in ((40, 1), (RUNS, RUNS)):
            runs = folder / f"{groups}-groups"
            imitate(example, runs, groups, losses, rng)
            taken = command("compare", runs).seconds
            print_row(RUNS, groups, losses, f"{taken:.1f}")


def time_eight_trials(folder: Path) -> Run:
    """Each side starts with an empty compilation cache, which the commands then share."""
    (file := folder / "study.py").write_text(STUDY)
    together, apart = folder / "together", folder / "apart"
    sweep = command("sweep", file, "--out", together).seconds
    commands = 0.0
    for rate in RATES:
        for seed in SEEDS:
            name = f"learning_rate={rate},seed={seed}"
            arguments = "--out", apart / name, f"optimizer.learning_rate={rate}", f"seed={seed}"
            commands += command("train", file, *arguments, cache=folder).seconds
            assert results(together / name) == results(apart / name), f"{name} differs"
    print_header("Trials", "Steps each", "`jaxdet sweep`, s", "Separate commands, s", "Ratio")
    trials = len(RATES) * len(SEEDS)
    print_row(trials, STEPS, f"{sweep:.0f}", f"{commands:.0f}", f"{commands / sweep:.1f}x")
    return Run(apart / name)


def results(folder: Path) -> list[dict]:
    lines = Run(folder).metrics()
    return [{key: value for key, value in line.items() if "second" not in key} for line in lines]


def imitate(example: Run, folder: Path, groups: int, losses: int, rng: np.random.Generator) -> None:
    """Long runs in the example's format, with made-up curves."""
    *_, training, validation = example.metrics()
    manifest = json.loads(example.manifest_file.read_text())
    settings, steps = manifest["experiment"]["with"], 10 * LINES
    for index in range(RUNS):
        seed, group = divmod(index, groups)
        settings |= {"seed": seed, "steps": steps}
        settings["optimizer"]["with"]["learning_rate"] = 1e-4 * (1 + group)
        settings["model"]["with"]["criterion"]["with"]["losses"][0]["with"]["weight"] = (
            group % losses
        )
        lines, pace = [], rng.uniform(2, 6)
        for step in range(10, steps + 1, 10):
            stamp = {"step": step, "epoch": step / 500, "progress": step / steps}
            left = np.exp(-pace * step / steps)
            lines.append(training | stamp | {"loss": 1 + 9 * left + rng.random()})
            if step % (steps // EVALUATIONS) == 0:
                figures = dict.fromkeys(("AP", "AP50", "APs", "APm", "APl"), 0.7 * (1 - left))
                lines.append(validation | stamp | figures | {"instability": left})
        (own := Run(folder / str(index))).path.mkdir(parents=True)
        own.manifest_file.write_text(json.dumps(manifest))
        own.metrics_file.write_text("".join(json.dumps(line) + "\n" for line in lines))
