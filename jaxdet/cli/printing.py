"""Results, for stdout."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from jaxdet.terminal import printable

if TYPE_CHECKING:
    from jaxdet.evaluation import Prediction, Scores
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
    defined = [(name, _points(ap)) for name, ap in scores.per_class.items() if ap is not None]
    print_table(("class", "AP"), defined)
    print(f"COCO protocol, {scores.images} images")
    print_table(list(scores.figures), [[_points(value) for value in scores.figures.values()]])


def print_survey(survey: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(survey))
        return
    splits = survey["splits"]
    print(
        f"{len(survey['classes'])} classes. Ranges are least / median / most, and sides in pixels."
    )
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


def print_predictions(names: Sequence[str], predictions: Sequence[Prediction]) -> None:
    for name, prediction in zip(names, predictions, strict=True):
        for found in prediction.to_json(name):
            xywh = " ".join(f"{value:.0f}" for value in found["bbox"])
            print(f"{name}\t{found['category']}\t{found['score']:.2f}\t{xywh}")


def print_run(run: Run) -> None:
    best = max(reversed(run.validations()), key=lambda line: line["AP"] or 0)
    print(f"Best: AP {_points(best['AP'])}, AP50 {_points(best['AP50'])} at step {best['step']}.")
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


def _points(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"
