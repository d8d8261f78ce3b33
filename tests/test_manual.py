"""The manual's examples. Everyday tests parse them, and the long ones run them on small data."""

import ast
import re
import shlex
import shutil
import textwrap
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optax
import pytest
import typer
from PIL import Image, ImageOps

import jaxdet
from jaxdet import config, models, recipes, training
from jaxdet.api.experiments import load_experiment
from jaxdet.api.training import Trainer
from jaxdet.cli import app
from tests import helpers

ROOT = Path(__file__).parents[1]
PAGES = {
    path.stem: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
OF_WHOLE_STUDIES = ("convergence", "families", "comparing")  # whose commands take hours
COMMANDS = typer.main.get_command(app).commands


def blocks(page):
    found = re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```", PAGES[page])
    return [(language, textwrap.dedent(text)) for language, text in found]


def commands(block):
    """Without those that show a command's form, with placeholders."""
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    own = (words[1:] for words in lines if words[:1] == ["jaxdet"])
    return [
        words for words in own if not {"MODEL", "MODEL...", "TRUTH", "MODEL_OR_RESULTS"} & {*words}
    ]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_parse(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for language, block in blocks(page):
        if language == "python":
            ast.parse(block)
        for name, *words in commands(block) if language == "sh" else ():
            given = COMMANDS[name].make_context(name, words).params
            if name == "train" and given["experiment"] in recipes.RECIPES:
                load_experiment(given["experiment"]).override(
                    config.parse_overrides(given["overrides"] or ())
                )


def test_links_and_named_files_exist():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", PAGES[page])
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}

    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", text):
            assert (ROOT / ("" if page == "README" else "docs") / target).exists(), (page, target)
            assert not anchor or anchor in anchors(Path(target).stem or page), (page, anchor)
        for file in re.findall(r"\b(?:experiments|examples|scripts|tests)/[\w/]+\.\w+", text):
            assert (ROOT / file).exists(), (page, file)


def test_the_reference_has_every_option_and_public_name():
    rows = dict(
        re.findall(r"(?m)^\| `?(\w+)[ `].*?\|(.*)", PAGES["reference"].split("## Python")[0])
    )
    for name, command in COMMANDS.items():
        groups = re.findall("loading|scoring|tiles|prompts", rows[name])
        listed = re.findall(r"--[\w-]+", rows[name] + "".join(rows[g.title()] for g in groups))
        assert {*listed} == {o for each in command.params for o in each.opts if o.startswith("--")}
    assert all(f"`{name}" in PAGES["reference"] for name in jaxdet.__all__)


def test_the_translations_of_detrs_flags_apply():
    rows = re.findall(r"(?m)^\| `--.*` \| `(.*)` \|", PAGES["migrating"])
    changed = [recipes.detr_coco().override(config.parse_overrides(row.split())) for row in rows]
    assert len(changed) > 10 and len({repr(config.describe(each)) for each in changed}) > 5


@pytest.fixture
def workplace(tmp_path, monkeypatch, trained_run):
    """The files and names that the examples speak of. Every run is cut to two small steps."""
    monkeypatch.chdir(tmp_path)
    data = helpers.write_scenes(tmp_path / "my_dataset", train=4, val=4)
    shutil.copytree(data / "val", "photos")
    shutil.copytree(data / "val", "folder")
    for name in ("photo.jpg", "a.jpg", "aerial.tif"):
        Image.open("photos/1.png").save(name)
    for name in ("experiments", "examples"):
        shutil.copytree(ROOT / name, name)
    for name in ("demo", "fcos", "dino"):
        shutil.copytree(trained_run, f"runs/{name}")

    def briefly(self, experiment, prepare=Trainer.prepare):
        small = {"steps": 2, "evaluations": 1, "batch_size": 2, "image_size": 64}
        return prepare(self, experiment.override(small))

    monkeypatch.setattr(Trainer, "prepare", briefly)
    rng, pixels = np.random.default_rng(0), np.asarray(Image.open("photo.jpg"))
    items = [(pixels, [[0, 0, 8, 8]], [name]) for name in ("cat", "dog")]
    return {
        **{"jaxdet": jaxdet, "recipes": recipes, "models": models, "optax": optax},
        **{"partial": partial, "Optax": training.Optax, "ImageOps": ImageOps},
        **{"experiment": recipes.quickstart(), "predictor": jaxdet.load(trained_run)},
        **{"wandb": SimpleNamespace(log=print), "lazy_train": items, "lazy_val": items},
        **{"array": pixels, "uint8_rgb_array": pixels, "pil_image": Image.fromarray(pixels)},
        **{"cost": rng.random((3, 5)), "valid": np.ones(3, bool), "labels": np.arange(3)},
        **{"boxes": helpers.random_boxes(rng, (3,), 30), "scores": rng.random(3)},
        **{"xyxy_boxes": lambda record: record.boxes, "level_shapes": ((2, 2),)},
        **{"value": rng.random((1, 4, 1, 2)), "locations": rng.random((1, 1, 1, 1, 1, 2))},
        "weights": np.ones((1, 1, 1, 1, 1)),
    }


@pytest.mark.long
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p) and p not in OF_WHOLE_STUDIES])
def test_the_examples_run(page, workplace, jaxdet_command, monkeypatch):
    for language, block in blocks(page):
        if language == "text":
            Path("words.txt").write_text(block)
        if language == "python":
            exec(block, workplace)
            for name in ("study.py", "my_experiment.py"):
                Path(name).write_text(block)
        runnable = block.replace("export MODEL", "export runs/demo")
        for words in commands(runnable) if language == "sh" else ():
            status, _, errors = jaxdet_command(*words)
            assert status == 0 or (words[0] == "label" and "Nothing scores" in errors), errors
            if status:  # the test's images hold nothing of that name
                assert jaxdet_command(*words, "--threshold", 0)[0] == 0
        monkeypatch.syspath_prepend("bundle")
