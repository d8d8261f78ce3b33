"""Finding an experiment by a recipe's name or in a Python file."""

import hashlib
import os
import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxdet.config import require
from jaxdet.data import Split
from jaxdet.data.samples import Samples
from jaxdet.data.sheet import SHEET_IMAGES, first_batch
from jaxdet.data.transforms.pipeline import AnySample
from jaxdet.errors import UserError, choices
from jaxdet.recipes import RECIPES
from jaxdet.training import Experiment

ExperimentLike = Experiment | str | os.PathLike[str]


def load_experiment(source: ExperimentLike) -> Experiment:
    return load_study(source)[0]


def load_study(source: ExperimentLike) -> tuple[Experiment, Any]:
    """The experiment, and any `sweep` that its file declares beside it."""
    if isinstance(source, Experiment):
        return source, None
    require(isinstance(source, str | os.PathLike), f"{source!r:.60} is no experiment or recipe.")
    path = Path(source).expanduser()
    if (name := str(source).lower().replace("_", "-")) in RECIPES:
        return RECIPES[name](), None
    if not path.is_file():
        raise UserError(f"{source}: no such experiment file or recipe. {choices(name, RECIPES)}")
    declared = vars(_execute(path))
    if not isinstance(experiment := declared.get("experiment"), Experiment):
        found = "no `experiment`" if experiment is None else f"a {type(experiment).__name__}"
        raise UserError(
            f"{path} defines {found}. It needs an Experiment, as in "
            "`experiment = recipes.detr_tiny()`."
        )
    return experiment, declared.get("sweep")


def augmented_samples(experiment: Experiment, split: Split) -> list[AnySample]:
    """A sheet's worth of what an experiment would first train on."""
    plan = experiment.override(batch_size=SHEET_IMAGES).adapted(split.records)
    split.verify()
    return first_batch(plan.loader(Samples(split.records, plan.sizing, needs=plan.model.needs)))


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Places errors in the experiment file, whose custom parts fail only once they are called."""
    try:
        yield
    except Exception as error:
        if users_fault := _blame(error, Path(source)):
            raise users_fault from error
        raise


def _blame(error: BaseException, path: Path) -> UserError | None:
    """The error as the user's own, if it arose within their file."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    lines = [line for file, line in places if file == str(path.expanduser().absolute())]
    if not lines:
        return None
    fault = error if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return UserError(f"{path}, line {lines[-1]}: {fault}\nCorrect that line and run again.")


def _execute(path: Path) -> types.ModuleType:
    """Runs the file as Python runs a script, so that it can import its neighbours."""
    file = path.absolute()
    module = types.ModuleType(f"experiment_{hashlib.sha256(bytes(file)).hexdigest()[:8]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        raise _blame(error, path) or UserError(f"{path}: {error}. Give a Python file.") from error
    return module
