"""Every command and its Python call, as users meet them: whole processes, cold and warm.

Cold is with no compiled programs on disk. The Python column is a call's second time in one process.
The large input is ten times the usual one. Images are made up, and models are the tiny ones.
`sweep` and `compare` have a part of their own.
"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.common import CLASSES, print_header, print_row, random_boxes
from benchmarks.processes import Finished, command, python
from benchmarks.scoring import write_files
from jaxdet import recipes
from jaxdet.data import Sequences, write_coco

IMAGES, OBJECTS, STEPS, SIZE = 50, 7, 20, (640, 480)  # the first in each split
SCORED_IMAGES = 500
TWICE = """
import time, jaxdet; from jaxdet.data import open_dataset, survey
from shutil import rmtree; from pathlib import Path
for _ in range(2):
    rmtree({out!r}, ignore_errors=True); Path({out!r}).unlink(missing_ok=True)
    start = time.perf_counter(); {call}
print(time.perf_counter() - start)
"""
SMALL_OWL = """
from jaxdet import backbones, models, recipes
text = backbones.ClipText(64, 2, 2, vocabulary=514, features=64)
model = models.OwlVit(backbone=backbones.ClipVision(96, 3, 2, patch=16, grid=8), text=text)
experiment = recipes.quickstart().override(model=model)
"""


class Job(NamedTuple):
    """Both forms have {data}, {out}, {run} and {recipe} filled in."""

    name: str
    words: str
    call: str | None


WITHOUT_A_MODEL = (
    Job("--help", "--help", None),
    Job("recipes", "recipes", None),
    Job("data", "data {data}", "survey(open_dataset({data!r}))"),
    Job("data --sheet", "data {data} --sheet {out}.png", None),
    Job(
        "data --coco",
        "data {data} --coco {out}",
        "jaxdet.data.write_coco(open_dataset({data!r}), {out!r})",
    ),
    Job(
        "score",
        "score {data}-scored/truth.json {data}-scored/results.json",
        "jaxdet.score({data!r} + '-scored/truth.json', {data!r} + '-scored/results.json')",
    ),
    Job(
        "analyze, of results",
        "analyze {data}-scored/results.json --data {data}-scored/truth.json --out {out}",
        "jaxdet.analyze({data!r} + '-scored/results.json', "
        "{data!r} + '-scored/truth.json', {out!r})",
    ),
)
TRAIN = Job(
    "train",
    f"train {{recipe}} --data {{data}} --out {{out}} steps={STEPS}",
    f"jaxdet.train({{recipe!r}}, {{out!r}}, overrides=dict(data={{data!r}}, steps={STEPS}))",
)
WITH_A_RUN = (
    Job("evaluate", "evaluate {run} --data {data}", "jaxdet.load({run!r}).evaluate({data!r})"),
    Job(
        "predict",
        "predict {run} {data}/val --out {out}",
        "jaxdet.load({run!r}).predict({data!r} + '/val')",
    ),
    Job(
        "label",
        "label {run} {data}/val --threshold 0 --out {out}",
        "jaxdet.label({run!r}, {data!r} + '/val', {out!r}, threshold=0)",
    ),
    Job(
        "analyze",
        "analyze {run} --data {data} --out {out}",
        "jaxdet.analyze({run!r}, {data!r}, {out!r})",
    ),
    Job("profile", "profile {run} --data {data}", "jaxdet.profile({run!r}, {data!r})"),
    Job(
        "export",
        "export {run} --data {data} --out {out}",
        "jaxdet.export({run!r}, {out!r}, data={data!r})",
    ),
)


def write_inputs(folder: Path, times: int, rng: np.random.Generator) -> None:
    (loose := Path(f"{folder}-loose")).mkdir()

    def item(number: int) -> tuple:
        coarse = Image.fromarray(rng.integers(256, size=(60, 80, 3), dtype="uint8"))
        coarse.resize(SIZE).save(file := loose / f"{number}.jpg", quality=90)
        return file, random_boxes(rng, OBJECTS) * (SIZE * 2), rng.integers(CLASSES, size=OBJECTS)

    items = list(map(item, range(2 * times * IMAGES)))
    names = [f"class {label}" for label in range(CLASSES)]
    write_coco(Sequences(train=items[::2], val=items[1::2], classes=names).dataset, folder)
    (scored := Path(f"{folder}-scored")).mkdir()
    write_files(scored, times * SCORED_IMAGES, rng)


def time_job(job: Job, family: str, folder: Path, **names: str) -> None:
    """It leaves the large input's result in `out`."""
    cache, out = Path(tempfile.mkdtemp(dir=folder)), folder / "out"

    def filled(text: str, data: str) -> str:
        return text.format(data=str(folder / data), out=str(out), **names)

    def as_command(data: str) -> Finished:
        out.unlink() if out.is_file() else shutil.rmtree(out, ignore_errors=True)
        return command(*(filled(word, data) for word in job.words.split()), cache=cache)

    cold, warm = as_command("usual"), as_command("usual")
    again = job.call and python(filled(TWICE.replace("{call}", job.call), "usual"), cache=cache)
    large = as_command("large")
    seconds = (f"{each.seconds:.1f}" for each in (cold, warm, large))
    in_python = f"{float(again.output.split()[-1]):.2f}" if again else ""
    memory = (f"{each.megabytes:.0f}" for each in (warm, large))
    print_row(job.name, family, *seconds, in_python, *memory)


def run(rng: np.random.Generator, chosen: Callable[[str], bool]) -> None:
    """`chosen` sees a command and its family, as in "predict dino"."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder / "usual", 1, rng)
        write_inputs(folder / "large", 10, rng)
        (folder / "owl.py").write_text(SMALL_OWL)
        tiny = {name.removesuffix("-tiny"): name for name in recipes.RECIPES if "-tiny" in name}
        families = {"quickstart": "quickstart", **tiny, "owl-vit": str(folder / "owl.py")}
        times = "Cold, s", "Warm, s", "Large, s", "Python again, s"
        print_header("Command", "Family", *times, "MB", "Large, MB")
        for job in WITHOUT_A_MODEL:
            if chosen(f"{job.name} none"):
                time_job(job, "", folder)
        for family, recipe in families.items():
            jobs = [job for job in WITH_A_RUN if chosen(f"{job.name} {family}")]
            if jobs or chosen(f"train {family}"):
                time_job(TRAIN, family, folder, recipe=recipe)
                trained = (folder / "out").rename(folder / family)
            for job in jobs:
                time_job(job, family, folder, run=str(trained))
