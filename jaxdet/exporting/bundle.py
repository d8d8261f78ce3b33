"""Writing a bundle's folder. It gets its name only once it has passed its check."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jaxdet.config import require
from jaxdet.data import Dataset, Record, Split, open_dataset
from jaxdet.data.sizing import Size
from jaxdet.errors import UserError, choices, some_of
from jaxdet.exporting import stablehlo
from jaxdet.exporting.checking import agreement
from jaxdet.inference import Predictor, standalone
from jaxdet.inference.bundles import BundlePredictor, is_bundle, require_onnx
from jaxdet.inference.model import ModelPredictor
from jaxdet.inference.profiling import Profile, profile
from jaxdet.terminal import note, tracked
from jaxdet.writing import make_folder

_RUNNER = "detector.py"
_LEAST_AGREEMENT = 0.85
_CALIBRATION_IMAGES, _SCORED_IMAGES = 32, 500
_TOLERABLE_LOSS = 0.01


@dataclass(frozen=True)
class Export:
    """Given data, `profiles` are those of the source, of the export and of any int8 form of it."""

    path: Path
    agreement: float
    profiles: list[Profile]

    def __fspath__(self) -> str:
        return str(self.path)

    def to_json(self) -> dict[str, Any]:
        profiles = [each.to_json() for each in self.profiles]
        return {"path": str(self.path), "agreement": self.agreement, "profiles": profiles}


def check_request(out: Path, runtime: str, int8: bool, has_data: bool) -> None:
    known = standalone.WEIGHTS
    require(runtime in known, f"There is no format '{runtime}'. {choices(runtime, known)}")
    require(runtime == "onnx" or not int8, "int8 is only for --format onnx.")
    require(has_data or not int8, "int8 is calibrated on your images. Add --data PATH.")
    if runtime == "onnx":
        require_onnx("jax2onnx", "onnxruntime")
    require(not out.is_file(), f"{out} is a file, and a bundle is a folder. Choose another --out.")
    foreign = {entry.name for entry in out.glob("*")} - _own_files(out)
    require(not foreign, f"{out} holds {some_of(sorted(foreign))}. Choose a new or empty --out.")


def write_bundle(
    source: ModelPredictor,
    out: Path,
    runtime: str,
    dataset: Dataset | None,
    split: str | None,
    int8: bool,
    square: bool,
) -> Export:
    require(not source.needs.proposals, "A bundle takes only images, and this model proposals too.")
    scored = dataset.split(split).spread(_SCORED_IMAGES) if dataset else None
    samples = _samples(dataset, scored)
    canvases = _canvases(source, samples, square)
    profiles: list[Profile] = []

    def measure(name: str, predictor: Predictor) -> None:
        if dataset and scored:
            profiles.append(profile(name, predictor, (scored, dataset.classes), batch_sizes=(1,)))

    with _scratch(out) as scratch:
        draft = scratch / "float"
        _begin(source, draft, runtime, canvases)
        (other,) = standalone.WEIGHTS.keys() - {runtime}
        with _refusal(source, runtime, f"Try --format {other}."):
            _convert(source, draft, runtime, canvases)
            share = agreement(source, BundlePredictor(draft), canvases, samples)
            if share < _LEAST_AGREEMENT:
                raise ValueError(f"the export repeats only {share:.0%} of the model's detections")
        measure("source", source)
        measure(runtime, BundlePredictor(draft))
        if int8:
            from jaxdet.exporting.quantising import quantise

            exact, draft = draft, scratch / "int8"
            shutil.copytree(exact, draft, ignore=shutil.ignore_patterns(standalone.WEIGHTS["onnx"]))
            with _refusal(source, "int8", "Try it without --int8."):
                each = tracked(canvases, len(canvases), "Quantising")
                quantise(source, each, exact, draft, samples)
            measure("int8", BundlePredictor(draft))
            _warn_of_loss(*profiles[-2:])
        _move(draft, out)
    return Export(out, share, profiles)


def _samples(dataset: Dataset | None, scored: Split | None) -> Sequence[Record]:
    """Training images where there are any, so that the reported AP is of other ones."""
    if dataset is None or scored is None:
        return open_dataset("shapes").split().spread(_CALIBRATION_IMAGES).records
    chosen = dataset.splits.get("train", scored).spread(_CALIBRATION_IMAGES)
    require(bool(chosen.records and scored.records), f"{dataset.source}: a split has no images.")
    chosen.verify()
    return chosen.records


def _canvases(source: ModelPredictor, samples: Sequence[Record], square: bool) -> list[Size]:
    """The samples' commonest first."""
    sizing = source.sizing
    if square:
        return [sizing.canvas((sizing.long_side,) * 2)]
    counts = Counter(sizing.canvas(sizing.resized(record.size)) for record in samples)
    return sorted(sizing.canvases(), key=lambda canvas: -counts[canvas])


def _begin(source: ModelPredictor, folder: Path, runtime: str, canvases: list[Size]) -> None:
    costs = [source.cost(canvas) for canvas in canvases]
    manifest = {
        "format": standalone.FORMAT,
        "runtime": runtime,
        "model": type(source.model).__name__,
        "classes": [category._asdict() for category in source.classes],
        "sizing": asdict(source.sizing),
        "thresholds": source.thresholds.tolist(),
        "canvases": canvases,
        "flops": [cost["flops"] for cost in costs],
        "parameters": costs[0]["parameters"],
        "trained_on": source.trained_on,
        "versions": {package: version(package) for package in ("jaxdet", "jax")},
    }
    folder.mkdir()
    (folder / standalone.MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    shutil.copyfile(standalone.__file__, folder / _RUNNER)


def _convert(source: ModelPredictor, folder: Path, runtime: str, canvases: list[Size]) -> None:
    each = tracked(canvases, len(canvases), "Converting")
    if runtime == "stablehlo":
        stablehlo.write(source, each, folder)
    else:
        from jaxdet.exporting import onnx_graphs  # needs the extra

        onnx_graphs.write(source, each, folder)


def _warn_of_loss(before: Profile, after: Profile) -> None:
    assert before.scores and after.scores
    if (loss := (before.scores["AP"] or 0) - (after.scores["AP"] or 0)) > _TOLERABLE_LOSS:
        note(f"int8 costs this model {100 * loss:.1f} AP. Consider the export without --int8.")


@contextmanager
def _refusal(source: ModelPredictor, form: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except UserError, OSError:
        raise
    except Exception as error:  # a converter may fail in any way
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:300]
        raise UserError(
            f"{type(source.model).__name__} cannot be exported as {form}: {reason}. "
            f"Nothing was written. {remedy}"
        ) from error


@contextmanager
def _scratch(out: Path) -> Iterator[Path]:
    """Beside the bundle, so that files move there by a rename."""
    make_folder(parent := out.resolve().parent)
    try:
        with tempfile.TemporaryDirectory(prefix=".export", dir=parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise UserError(f"{out}: {error.strerror}. Choose another --out.") from None


def _own_files(folder: Path) -> set[str]:
    """Those of an earlier bundle, which a new one may replace."""
    if not is_bundle(folder):
        return set()
    programs = (
        p.name
        for runtime in standalone.WEIGHTS
        for p in folder.glob(f"[0-9]*x[0-9]*[0-9].{runtime}")
    )
    fixed = standalone.MANIFEST, _RUNNER, "__pycache__", *standalone.WEIGHTS.values()
    return {*programs, *fixed}


def _move(draft: Path, out: Path) -> None:
    """The manifest goes first and comes last, so that a folder with one is whole."""
    make_folder(out)
    for name in sorted(_own_files(out) - {"__pycache__"}, key=standalone.MANIFEST.__ne__):
        (out / name).unlink(missing_ok=True)
    for file in sorted(draft.iterdir(), key=lambda file: file.name == standalone.MANIFEST):
        shutil.move(file, out / file.name)
