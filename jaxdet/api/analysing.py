"""From a model or a results file to the page of its errors."""

import os
from pathlib import Path

from jaxdet import markup
from jaxdet.analysis import Findings, examine
from jaxdet.analysis.page import render
from jaxdet.analysis.queries import QueryStudy
from jaxdet.api.loading import ModelLike, name_of, opened
from jaxdet.config import require
from jaxdet.data import DataLike, Dataset, open_dataset
from jaxdet.evaluation import Protocol
from jaxdet.evaluation.results_file import read_results
from jaxdet.inference import Predictor, Tiling
from jaxdet.writing import make_folder, replacing

_HEAD_BYTES = 500


def analyze(
    source: ModelLike,
    data: DataLike,
    out: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    iou: float | None = None,
    max_detections: int | None = None,
    tiling: Tiling | None = None,
    name: str | None = None,
) -> Findings:
    """Examines a model, or a file of its results, and writes the HTML page `out`, if given."""
    rules, page = Protocol("coco", iou, max_detections), Path(out).expanduser() if out else None
    if page:
        _check_page_file(page)
    if is_results_file(source):
        require(tiling is None, "Tiling needs a model. These results are made already.")
        queries, dataset = None, _with_any_images(data)
        chosen = dataset.split(split)
        results = read_results(Path(name_of(source)).expanduser(), chosen, dataset.classes)
    else:
        dataset = open_dataset(data)
        predictor = opened(source).for_classes(dataset.classes)
        dataset = predictor.open(dataset)
        rules.check(chosen := dataset.split(split))
        queries = QueryStudy(chosen.records, predictor.sizing, predictor.classes)
        predictor = predictor.watched(queries.add) if page and not tiling else predictor
        results = predictor.results(chosen, dataset.classes, tiling)
    findings = examine(chosen, dataset.classes, results, rules)
    if page:
        text = render(findings, f"{name or name_of(source)} on {dataset.source}", queries)
        with replacing(page) as draft:
            draft.write_text(text, encoding="utf-8")
    return findings


def is_results_file(source: ModelLike) -> bool:
    if isinstance(source, Predictor):
        return False
    path = Path(source).expanduser()
    return path.is_file() or (path.suffix.lower() == ".json" and not path.exists())


def _with_any_images(data: DataLike) -> Dataset:
    """Looks for the images to draw. Opening as `score` does refuses boxes that need a lost one."""
    dataset = open_dataset(data)
    sizes = (record.size for split in dataset.splits.values() for record in split.records)
    return dataset if all(map(all, sizes)) else open_dataset(data, needs_images=False)


def _check_page_file(page: Path) -> None:
    """An earlier page may be replaced, and nothing else."""
    require(not page.is_dir(), f"{page} is a folder. Give --out a file's name, such as page.html.")
    if page.is_file():
        with page.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        is_ours = not head or markup.SIGNATURE.encode() in head
        require(is_ours, f"{page} exists, and jaxdet did not write it. Choose another --out.")
    make_folder(page.parent)
