"""COCO scoring beside pycocotools: as whole processes, and with the files already read."""

import json
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import CLASSES, print_header, print_row, random_boxes
from benchmarks.processes import python

IMAGES, OBJECTS, DETECTIONS = 5000, 7, 100  # the last two an image
PEER = """
from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval
truth = COCO(files[0]); scorer = COCOeval(truth, truth.loadRes(files[1]), "bbox")
start = time.perf_counter(); scorer.evaluate(); scorer.accumulate(); scorer.summarize()
ap = scorer.stats[0]
"""
ALONE = """
from pathlib import Path; from jaxdet.data import open_dataset
from jaxdet.evaluation import Protocol, results_file
dataset = open_dataset(files[0], needs_images=False); split = dataset.split()
results = results_file.read_results(Path(files[1]), split, dataset.classes)
start = time.perf_counter(); ap = Protocol().score(split, dataset.classes, results)["AP"]
"""
COMMAND = """
import contextlib, io, json; from jaxdet.cli import app; start = 0
with contextlib.redirect_stdout(io.StringIO()) as out:
    app(["score", *files, "--json"], standalone_mode=False)
ap = json.loads(out.getvalue())["AP"]
"""


def write_files(folder: Path, images: int, rng: np.random.Generator) -> list[Path]:
    """A third of the detections lie near an object, and most of those have its class."""

    def xywh(count: int) -> np.ndarray:
        corners = random_boxes(rng, count).astype(float) * (640, 480, 640, 480)
        return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])

    count = images * OBJECTS
    owners, labels, boxes = (
        rng.integers(images, size=count),
        rng.integers(CLASSES, size=count),
        xywh(count),
    )
    listed = zip(owners.tolist(), labels.tolist(), boxes.round(2).tolist(), strict=True)
    truth = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": 640, "height": 480} for i in range(images)
        ],
        "categories": [{"id": label, "name": f"class {label}"} for label in range(CLASSES)],
        "annotations": [
            {"id": id, "image_id": image, "category_id": label, "bbox": box}
            | {"area": box[2] * box[3], "iscrowd": int(id % 100 == 0)}
            for id, (image, label, box) in enumerate(listed, 1)
        ],
    }
    seeds = rng.integers(count, size=images * DETECTIONS)
    seeds = seeds[np.argsort(owners[seeds], kind="stable")]
    is_near, is_named = rng.random((2, len(seeds))) < [[1 / 3], [0.6]]
    near = boxes[seeds] + rng.normal(0, 0.08, (len(seeds), 4)) * np.tile(boxes[seeds, 2:], 2)
    columns = (
        owners[seeds],
        np.where(is_named, labels[seeds], rng.integers(CLASSES, size=len(seeds))),
        np.where(is_near[:, None], near, xywh(len(seeds))).round(2),
        (rng.random(len(seeds)) ** (4 - 3 * is_near)).round(5),
    )
    rows = (
        f'{{"image_id": {image}, "category_id": {label}, "bbox": {box}, "score": {score}}}'
        for image, label, box, score in zip(*(each.tolist() for each in columns), strict=True)
    )
    files = [folder / "truth.json", folder / "results.json"]
    files[0].write_text(json.dumps(truth))
    files[1].write_text(f"[{', '.join(rows)}]")
    return files


def measure(code: str, files: list[Path], turns: int) -> list[float]:
    """Seconds of the process and of its timed part, peak MB, and AP."""
    program = f"import time; files = sys.argv[1:]{code}print(time.perf_counter() - start, ap)"

    def once() -> list[float]:
        whole, memory, output = python(program, files)
        part, ap = map(float, output.split()[-2:])
        return [whole, part, memory, ap]

    return list(map(statistics.median, zip(*(once() for _ in range(turns)), strict=True)))


def run(rng: np.random.Generator) -> None:
    print_header("Detections", "Side", "Whole process, s", "MB", "Scoring alone, s", "Ratios")
    for images in (IMAGES, 10 * IMAGES):
        with tempfile.TemporaryDirectory() as scratch:
            files, ratios = write_files(Path(scratch), images, rng), ""
            (whole, _, memory, ap), (_, alone, *_) = (
                measure(c, files, 3) for c in (COMMAND, ALONE)
            )
            if images == IMAGES:
                peer = measure(PEER, files, 1)
                assert abs(peer[3] - ap) < 1e-9, f"AP is {ap}, and pycocotools' {peer[3]}"
                cells = f"{peer[0]:.1f}", f"{peer[2]:.0f}", f"{peer[1]:.1f}"
                print_row(images * DETECTIONS, "pycocotools", *cells, "")
                ratios = f"{peer[0] / whole:.0f}x, {peer[1] / alone:.0f}x"
        cells = f"{whole:.2f}", f"{memory:.0f}", f"{alone:.2f}"
        print_row(images * DETECTIONS, "jaxdet", *cells, ratios)
