"""Opening a COCO-sized annotation file, beside pycocotools. Each side is a whole process."""

import json
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import CLASSES, print_header, print_row, random_boxes
from benchmarks.processes import python

IMAGES, BOXES, VERTICES = 118_000, 860_000, 28  # as in train2017
SIDES = {
    "pycocotools": "from pycocotools.coco import COCO; n = len(COCO(file).anns)",
    "open_dataset": "from jaxdet.data import open_dataset; "
    "n = open_dataset(file).split().counts()['boxes']",
    "jaxdet data": "from jaxdet.data import open_dataset, survey; import jaxdet.cli.commands; "
    "n = survey(open_dataset(file))['splits']['train']['boxes']",
}


def write_dataset(folder: Path, share: float, rng: np.random.Generator) -> tuple[Path, int]:
    """The images are empty files, which are found but not decoded."""
    images, boxes = round(share * IMAGES), round(share * BOXES)
    (folder / "train2017").mkdir(parents=True)
    (folder / "annotations").mkdir()
    listed = [
        {
            "license": 1,
            "file_name": f"{id:012}.jpg",
            "coco_url": f"http://images.cocodataset.org/train2017/{id:012}.jpg",
            "height": 480,
            "width": 640,
            "date_captured": "2013-11-14 11:18:45",
            "id": id,
        }
        for id in rng.permutation(5 * images)[:images].tolist()
    ]
    for entry in listed:
        (folder / "train2017" / entry["file_name"]).touch()
    corners = random_boxes(rng, boxes).astype(float) * (640, 480, 640, 480)
    xywh = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2).tolist()
    outlines = [json.dumps((480 * rng.random(2 * VERTICES)).round(2).tolist()) for _ in range(999)]
    owners, labels = rng.integers(images, size=boxes), rng.integers(CLASSES, size=boxes)
    rows = (
        f'{{"segmentation": [{outlines[id % 999]}], "area": {box[2] * box[3] / 2}, "iscrowd": 0, '
        f'"image_id": {listed[owner]["id"]}, "bbox": {box}, "category_id": {label}, "id": {id}}}'
        for id, (box, owner, label) in enumerate(zip(xywh, owners, labels, strict=True))
    )
    categories = [{"id": id, "name": f"class {id}"} for id in range(CLASSES)]
    head = json.dumps({"images": listed, "categories": categories})[:-1]
    file = folder / "annotations" / "instances_train2017.json"
    file.write_text(f'{head}, "annotations": [{",".join(rows)}]}}')
    return file, boxes


def measure(code: str, file: Path, boxes: int) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    seconds, peak, output = python(f"file = sys.argv[1]; {code}; print(n)", [file])
    found = int(output.split()[-1])
    assert found == boxes, f"{code} found {found} of {boxes} boxes"
    return seconds, peak


def run(rng: np.random.Generator) -> None:
    print_header("Boxes", "File, MB", *(f"{side}, s / MB" for side in SIDES), "Ratios")
    for share in (0.1, 1, 2):
        with tempfile.TemporaryDirectory() as scratch:
            file, boxes = write_dataset(Path(scratch), share, rng)
            turns = [[measure(code, file, boxes) for code in SIDES.values()] for _ in range(3)]
            size = file.stat().st_size / 2**20
        sides = [
            list(map(statistics.median, zip(*own, strict=True))) for own in zip(*turns, strict=True)
        ]
        ratios = ", ".join(f"{sides[0][0] / seconds:.1f}x" for seconds, _ in sides[1:])
        print_row(boxes, f"{size:.0f}", *(f"{s:.1f} / {mb:.0f}" for s, mb in sides), ratios)
