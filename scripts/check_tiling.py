"""What tiling gains on large mosaics of a dataset's validation images.

usage: python scripts/check_tiling.py MODEL DATA --tile PIXELS [--across N]

A double is a confident box that lies within an object of its class which a better box has found.
"""

import argparse

import numpy as np
from PIL import Image

import jaxdet
from jaxdet.data import Dataset, Split
from jaxdet.data.boxes import from_xywh
from jaxdet.data.record import Listed, Objects, make_records
from jaxdet.evaluation import Protocol
from jaxdet.terminal import points


def mosaics(split: Split, across: int) -> Split:
    cell = np.max([record.size for record in split.records], axis=0)
    numbers, places = np.divmod(np.arange(len(split.records)), across**2)
    corners = np.column_stack(np.divmod(places, across)) * cell
    sheets = [Image.new("RGB", tuple(across * cell[::-1])) for _ in range(numbers[-1] + 1)]
    for record, number, corner in zip(split.records, numbers, corners.tolist(), strict=True):
        sheets[number].paste(record.image(), tuple(corner[::-1]))
    image = split.columns.image
    boxes = split.column("boxes") + np.tile(corners[image, ::-1], 2)
    objects = Objects(numbers[image], boxes, *map(split.column, Objects._fields[2:-1]))
    listed = [Listed(i, str(i), sheet.copy, sheet.size[::-1]) for i, sheet in enumerate(sheets)]
    return Split(make_records(listed, objects), split.label_of_id)


def doubles(findings: jaxdet.analysis.Findings) -> int:
    truth, alarms = findings.split.columns, findings.detections.select(findings.is_false_alarm)
    boxes = from_xywh(alarms.xywh)[:, None]
    sides = np.minimum(boxes, truth.boxes)[..., 2:] - np.maximum(boxes, truth.boxes)[..., :2]
    within = sides.clip(min=0).prod(-1) > 0.8 * alarms.xywh[:, 2:].prod(-1, keepdims=True)
    alike = (alarms.image[:, None] == truth.image) & (alarms.labels[:, None] == truth.labels)
    return int((within & alike & (findings.found_at >= alarms.scores[:, None])).any(axis=1).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--tile", type=int, required=True)
    parser.add_argument("--across", type=int, default=5)
    arguments = parser.parse_args()
    predictor = jaxdet.load(arguments.model)
    dataset: Dataset = predictor.open(arguments.data)
    large, rules = mosaics(dataset.split(), arguments.across), Protocol(max_detections=10_000)
    print("{} mosaics of {}x{}".format(len(large.records), *large.records[0].size[::-1]))
    print("| Input | AP | APs | APm | APl | Hits | Doubles |\n" + "|---" * 7 + "|")
    for name, split, tiling in (
        ("The images one by one", dataset.split(), None),
        ("Mosaics", large, None),
        ("Mosaics, tiled", large, jaxdet.Tiling(arguments.tile)),
    ):
        results = predictor.results(split, dataset.classes, tiling)
        findings = jaxdet.analysis.examine(split, dataset.classes, results, rules)
        figures = (points(findings.scores[figure]) for figure in ("AP", "APs", "APm", "APl"))
        hits = (findings.found_at >= findings.threshold).sum()
        print("|", " | ".join(map(str, (name, *figures, hits, doubles(findings)))), "|", flush=True)


if __name__ == "__main__":
    main()
