"""The commands that use a trained model or its results."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import jaxdet
from jaxdet.cli import printing
from jaxdet.cli.options import (
    MODEL_HELP,
    AsJson,
    Changes,
    Data,
    DataOption,
    Example,
    ExperimentFile,
    Images,
    Iou,
    MaxDetections,
    Model,
    Overlap,
    Prompt,
    PromptFile,
    ProtocolName,
    SplitName,
    Template,
    Threshold,
    Tile,
)
from jaxdet.config import parse_overrides, require
from jaxdet.terminal import note, printable, tracked


def evaluate(
    model: Model,
    data: DataOption,
    split: SplitName = None,
    protocol: ProtocolName = "coco",
    iou: Iou = None,
    max_detections: MaxDetections = None,
    tile: Tile = None,
    overlap: Overlap = None,
    prompt: Prompt = None,
    prompts: PromptFile = None,
    example: Example = None,
    template: Template = None,
    experiment: ExperimentFile = None,
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on a dataset."""
    from jaxdet.data import open_dataset

    tiling, dataset = _tiling(tile, overlap), open_dataset(data)
    asked = _asked(prompt, prompts, example, template)
    scores = _load(model, experiment, changes, asked).evaluate(
        dataset, split, protocol=protocol, iou=iou, max_detections=max_detections, tiling=tiling
    )
    printing.print_scores(scores, as_json)


def predict(
    model: Model,
    images: Images,
    out: Annotated[Path | None, Option(help="Write the detections to this JSON file.")] = None,
    threshold: Threshold = None,
    draw: Annotated[Path | None, Option(help="Save pictures with boxes in this folder.")] = None,
    tile: Tile = None,
    overlap: Overlap = None,
    prompt: Prompt = None,
    prompts: PromptFile = None,
    example: Example = None,
    template: Template = None,
    experiment: ExperimentFile = None,
    changes: Changes = None,
) -> None:
    """Detect objects in images. A bad file is reported, and the others are kept."""
    from jaxdet.inference.outputs import Outputs

    tiling, outputs = _tiling(tile, overlap), Outputs(images, out, draw)
    asked = _asked(prompt, prompts, example, template)
    stream = _load(model, experiment, changes, asked).stream(outputs.files, threshold, tiling)
    total, detections, bad = len(outputs.files), 0, 0
    named, is_on_screen = outputs.write(stream), out is None and sys.stdout.isatty()
    for name, found in named if is_on_screen else tracked(named, total, "Detecting"):
        detections, bad = detections + len(found), bad + bool(found.error)
        if found.error:
            note(printable(found.error))
        elif out is None:
            printing.print_prediction(name, found)
    note(f"{detections} detections in {total - bad} images.")
    require(
        not bad, f"{bad} of {total} images could not be read. The others' results are complete."
    )


def label(
    model: Model,
    images: Images,
    out: Annotated[Path, Option(help="A new folder for the dataset.")],
    threshold: Threshold = None,
    tile: Tile = None,
    overlap: Overlap = None,
    prompt: Prompt = None,
    prompts: PromptFile = None,
    example: Example = None,
    template: Template = None,
    experiment: ExperimentFile = None,
    changes: Changes = None,
) -> None:
    """Make a COCO dataset of detections. It is marked as model-labelled."""
    tiling, asked = _tiling(tile, overlap), _asked(prompt, prompts, example, template)
    source = _source(model, experiment, changes, asked)
    dataset = jaxdet.label(source, images, out, threshold=threshold, tiling=tiling)
    split = dataset.split()
    counts = Counter(split.column("labels").tolist())
    rows = ((category.name, counts[n]) for n, category in enumerate(dataset.classes))
    printing.print_table(("class", "boxes"), rows)
    note(f"Wrote {out}: {split.summary()}. Look at them with 'jaxdet data --sheet'.")
    bad = sum(dataset.left_out.values())
    require(not bad, f"{bad} images could not be read. The dataset has all the others.")


def score(
    truth: Data,
    results: Annotated[Path, Argument(help="COCO results, or the JSON of 'jaxdet predict'.")],
    protocol: ProtocolName = "coco",
    iou: Iou = None,
    max_detections: MaxDetections = None,
    split: SplitName = None,
    as_json: AsJson = False,
) -> None:
    """Score a file of detections."""
    scores = jaxdet.score(
        truth, results, split, protocol=protocol, iou=iou, max_detections=max_detections
    )
    printing.print_scores(scores, as_json)


def analyze(
    source: Annotated[str, Argument(help=f"{MODEL_HELP} Or a file of results, as for 'score'.")],
    data: DataOption,
    out: Annotated[Path, Option(help="The HTML page.")] = Path("analysis.html"),
    split: SplitName = None,
    iou: Iou = None,
    max_detections: MaxDetections = None,
    tile: Tile = None,
    overlap: Overlap = None,
    prompt: Prompt = None,
    prompts: PromptFile = None,
    example: Example = None,
    template: Template = None,
    experiment: ExperimentFile = None,
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Write a page on a model's errors and its best threshold."""
    asked = _asked(prompt, prompts, example, template)
    findings = jaxdet.analyze(
        _source(source, experiment, changes, asked),
        data,
        out,
        split=split,
        iou=iou,
        max_detections=max_detections,
        tiling=_tiling(tile, overlap),
        name=source,
    )
    printing.print_findings(findings, out, as_json)


def profile(
    models: Annotated[list[str], Argument(help=MODEL_HELP)],
    data: Annotated[str | None, Option(help="Time on these images, and measure AP.")] = None,
    out: Annotated[Path | None, Option(help="Plot AP against latency in this PNG file.")] = None,
    image_size: Annotated[list[int] | None, Option(help="Repeat it to try several.")] = None,
    batch_size: Annotated[int, Option(help="The full batch, timed beside a batch of 1.")] = 8,
    split: SplitName = None,
    experiment: ExperimentFile = None,
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Measure models' parameters, FLOPs, memory and latency."""
    profiles = jaxdet.profile(
        models,
        data,
        out,
        split=split,
        image_sizes=image_size or (),
        batch_size=batch_size,
        experiment=experiment,
        overrides=parse_overrides(changes or []),
    )
    if as_json:
        print(json.dumps({"profiles": [each.to_json() for each in profiles]}))
    else:
        printing.print_profiles(profiles)
    if out:
        note(f"Drew {out}.")


def export(
    model: Model,
    out: Annotated[Path, Option(help="The bundle's folder.")],
    format: Annotated[
        Literal["stablehlo", "onnx"] | None,
        Option(case_sensitive=False, help="Default: stablehlo, or onnx with --int8."),
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise, calibrating on --data.")] = False,
    data: Annotated[str | None, Option(help="Compare AP and latency on this dataset.")] = None,
    split: SplitName = None,
    square: Annotated[
        bool, Option("--square", help="One program for all images. Slower on oblong ones.")
    ] = False,
    prompt: Prompt = None,
    prompts: PromptFile = None,
    example: Example = None,
    template: Template = None,
    experiment: ExperimentFile = None,
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Write a bundle that runs without jaxdet. It is checked against the model."""
    asked = _asked(prompt, prompts, example, template)
    source = _source(model, experiment, changes, asked)
    done = jaxdet.export(source, out, format, data=data, split=split, int8=int8, square=square)
    if as_json:
        print(json.dumps(done.to_json()))
        return
    if done.profiles:
        printing.print_profiles(done.profiles)
    print(
        f"Wrote {out}. In float32 it repeats {done.agreement:.0%} of the model's best detections."
    )


def _load(model: str, experiment: Path | None, changes: list[str] | None, asked: Any) -> Any:
    loaded = jaxdet.load(model, experiment, parse_overrides(changes or []))
    return loaded.prompted(*asked) if asked else loaded


def _source(model: str, experiment: Path | None, changes: list[str] | None, asked: Any) -> Any:
    """Left as a name where it can be, so that the other arguments are checked before it loads."""
    return _load(model, experiment, changes, asked) if experiment or changes or asked else model


def _asked(
    phrases: list[str] | None,
    file: Path | None,
    examples: list[str] | None,
    templates: list[str] | None,
) -> Any:
    """The arguments of `prompted`, if there are any."""
    from jaxdet.prompting.typed import parse

    prompts = parse(phrases or (), file, examples or ())
    return (prompts or None, templates or ()) if prompts or templates else None


def _tiling(tile: int | None, overlap: float | None) -> Any:
    require(tile is not None or overlap is None, "--overlap needs --tile PIXELS.")
    if tile is None:
        return None
    return jaxdet.Tiling(tile) if overlap is None else jaxdet.Tiling(tile, overlap)
