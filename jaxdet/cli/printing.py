"""Results, for stdout."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from jaxdet.terminal import points, printable

if TYPE_CHECKING:
    from jaxdet.analysis import Findings
    from jaxdet.evaluation import Prediction, Scores
    from jaxdet.inference.profiling import Profile
    from jaxdet.studies.reports import Report
    from jaxdet.studies.sweeps import Outcome
    from jaxdet.training import Run

_WIDTH_IN_A_FILE = 400


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(printable(name), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=0)
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    width = None if sys.stdout.isatty() else _WIDTH_IN_A_FILE
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def print_scores(scores: Scores, as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores.to_json()))
        return
    defined = [(name, points(ap)) for name, ap in scores.per_class.items() if ap is not None]
    print_table(("class", "AP"), defined)
    print(scores.method)
    for _, group in groupby(scores.figures, lambda name: name.startswith("mask_")):
        names = list(group)
        print_table(names, [[points(scores[name]) for name in names]])


def print_survey(survey: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(survey))
        return
    splits = survey["splits"]
    print(
        f"{len(survey['classes'])} classes. Ranges are least / median / most, and sides in pixels."
    )
    if model := survey.get("model_labelled"):
        print(f"Model-labelled by {printable(model)}.")
    print_table(
        (
            "split",
            "images",
            "empty",
            "boxes",
            "crowd",
            "objects an image",
            "box side",
            "small / medium / large",
        ),
        (
            (
                name,
                *(own[key] for key in ("images", "empty_images", "boxes", "crowd")),
                *(_slashed(own[key]) for key in ("objects_per_image", "box_side", "box_sizes")),
            )
            for name, own in splits.items()
        ),
    )
    rows = (
        (name, *(own["per_class"][name] for own in splits.values())) for name in survey["classes"]
    )
    print_table(("class", *splits), rows)
    if taught := survey.get("assignment"):
        kinds = [*taught["box_sizes"].items(), *taught["per_class"].items()]
        which = ", ".join(f"{count} {printable(kind)}" for kind, count in kinds if count)
        print(
            f"The recipe leaves {taught['without_positive']} of {taught['objects']} objects with "
            f"no positive, in {taught['images']} images" + (f": {which}." if which else ".")
        )
    for problem in survey["problems"]:
        print(
            f"{problem['count']} {problem['what']}",
            *map(printable, problem["examples"]),
            sep="\n  ",
        )
    verdict = "" if survey["problems"] else "No problems found. "
    print(f"{verdict}{survey['images_decoded']} images were decoded.")


def _slashed(values: dict[str, float] | None) -> str:
    return " / ".join(f"{value:.10g}" for value in values.values()) if values else "-"


def print_prediction(name: str, prediction: Prediction) -> None:
    for found in prediction.to_json(name):
        xywh = " ".join(f"{value:.0f}" for value in found["bbox"])
        print(
            printable(name), printable(found["category"]), f"{found['score']:.2f}", xywh, sep="\t"
        )


def print_findings(findings: Findings, page: Path, as_json: bool) -> None:
    from jaxdet.analysis import advice

    if as_json:
        print(json.dumps(findings.to_json()))
        return
    print(f"AP {points(findings.scores['AP'])}. {findings.scores.method}.")
    for each in advice.what_to_fix(findings):
        print(printable(f"- {each.fault} ({each.cost}). {each.evidence}"))
    print(advice.which_threshold(findings), f"See {page}.", sep="\n")


def print_profiles(profiles: Sequence[Profile]) -> None:
    def megabytes(count: int | None) -> str:
        return "-" if count is None else f"{count / 1e6:.1f}"

    figures = ("AP", "AP75") if profiles[0].scores else ()
    print_table(
        ("model", "size", "canvas", *figures, "parameters", "stored MB", "GFLOPs"),
        (
            (
                each.name,
                each.image_size,
                "{1}x{0}".format(*each.canvas),
                *(points(each.scores[figure]) for figure in figures if each.scores),
                f"{each.parameters:,}",
                megabytes(each.weight_bytes),
                f"{each.flops / 1e9:.3g}",
            )
            for each in profiles
        ),
    )
    stages = "reading", "preprocessing", "network", "postprocessing", "total"
    print_table(
        (
            "model",
            "size",
            "batch",
            "read",
            "pre",
            "network",
            "post",
            "total",
            "work MB",
            "compile s",
        ),
        (
            (
                each.name,
                each.image_size,
                latency.batch_size,
                *(f"{getattr(latency, stage):.1f}" for stage in stages),
                megabytes(latency.working_bytes),
                f"{latency.compile_seconds:.1f}",
            )
            for each in profiles
            for latency in each.latencies
        ),
    )
    method = f" {profiles[0].scores.method}." if profiles[0].scores else ""
    print(f"Stages are in milliseconds an image.{method}")


def print_run(run: Run) -> None:
    best = max(reversed(run.validations()), key=lambda line: line["AP"] or 0)
    names = (name for name in ("AP", "AP50", "mask_AP", "mask_AP50") if name in best)
    figures = ", ".join(f"{name.replace('_', ' ')} {points(best[name])}" for name in names)
    print(f"Best: {figures} at step {best['step']}.")
    print(f"See {run.path / 'curves.png'} and {run.path / 'detections.png'}.")


def print_outcomes(outcomes: Sequence[Outcome]) -> None:

    rows = [
        (o.name, printable(f"{o.status}: {o.error}" if o.error else o.status)) for o in outcomes
    ]
    if rows:
        print_table(("trial", "status"), rows)


def print_report(report: Report, out: Path) -> None:
    from jaxdet.studies.reports import PAGE

    for table in report.results.values():
        header, *rows = table.as_text()
        print_table(header, rows)
    print(*map(printable, report.notes), f"See {out / PAGE}. Intervals are at 95%.", sep="\n")
