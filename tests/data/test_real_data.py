"""Public datasets and other tools' fixtures, as they were downloaded."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from jaxdet.data import open_dataset
from tests.data.bccd import bccd_forms

YOLO = (
    "detection detection_with_list_of_imgs detection_with_list_of_names detection_with_subset_txt"
)
# Folder, the files that hold its boxes, and its images.
SAMPLES = [
    *((f"datumaro_cvat/yolo_dataset/yolov8_{name}", "labels/*/*.txt", 1) for name in YOLO.split()),
    ("datumaro_cvat/yolo_dataset/yolov8_segmentation", "labels/*/*.txt", 1),
    ("datumaro_cvat/yolo_dataset/yolov8_oriented_boxes", "labels/*/*.txt", 1),
    ("datumaro_cvat/yolo_dataset/yolov8_pose", "labels/*/*.txt", 1),
    ("datumaro_cvat/yolo_dataset/yolov8_pose_two_values_per_point", "labels/*/*.txt", 1),
    ("datumaro_cvat/yolo_dataset/yolo", "*/*.txt", 1),
    ("datumaro_cvat/coco_dataset/coco_instances", "*/*.json", 2),
    ("datumaro_cvat/cvat_dataset/for_images", "*.xml", 2),
    ("datumaro_cvat/voc_dataset/voc_dataset1", "*/*.xml", 2),
    ("datumaro_cvat/voc_dataset/voc_dataset2", "*/*.xml", 5),
    ("datumaro_cvat/voc_dataset/voc_dataset3", "*/*.xml", 1),
    ("datumaro_oep/coco_dataset/mmdet_coco", "*/*.json", 2),
    ("datumaro_oep/kaggle_dataset/image_csv_det", "ann.csv", 3),
    ("datumaro_oep/kaggle_dataset/relaxed_coco", "*.json", 2),
    ("datumaro_oep/kaggle_dataset/relaxed_voc1", "*/*.xml", 1),
    ("datumaro_oep/kaggle_dataset/relaxed_voc2", "*.xml", 1),
    ("datumaro_oep/kaggle_dataset/relaxed_yolo", "*.txt", 2),
    ("datumaro_oep/roboflow_dataset/coco", "*/*.json", 3),
    ("datumaro_oep/roboflow_dataset/voc", "*/*.xml", 3),
    ("datumaro_oep/roboflow_dataset/yolo", "*/*/*.txt", 3),
    ("datumaro_oep/yolo_dataset/labels", "*/*/*.txt", 2),
    ("labelformat/COCO", "*.json", 2),
    ("labelformat/KITTI", "*/*.txt", 2),
    ("labelformat/PascalVOC", "*.xml", 2),
    ("labelformat/YOLOv8", "*/*/*.txt", 2),
    ("../bccd_voc", "*/*/*.xml", 364),
    ("../chess_yolo", "*/*/*.txt", 693),
    ("../coco_val2017_74", "*/*.json", 74),
    ("../eval_coco_fakebbox100", "*_100.json", 100),
    ("../eval_voc_padilla7", "groundtruths/*.txt", 7),
]


def boxes_in(file):
    """Counted without any of the readers' code."""
    if file.suffix == ".json":
        return sum(not a.get("iscrowd") for a in json.loads(file.read_text())["annotations"])
    if file.suffix == ".xml":
        return sum(element.tag in ("object", "box") for element in ElementTree.parse(file).iter())
    return len(file.read_text().strip().splitlines()) - (file.suffix == ".csv")


@pytest.mark.parametrize(("folder", "pattern", "images"), SAMPLES, ids=[s[0] for s in SAMPLES])
def test_counts(real_data, folder, pattern, images):
    path = real_data / "format_samples" / folder
    splits = dict(open_dataset(path).splits)
    if "train" in splits:
        splits.pop("trainval", None)
    found = [sum(split.counts()[key] for split in splits.values()) for key in ("images", "boxes")]
    assert found == [images, sum(map(boxes_in, path.glob(pattern)))]


def by_image(source):
    dataset = open_dataset(source)
    return {
        (split, record.file_name): ([dataset.classes[i].name for i in record.labels], record.boxes)
        for split in dataset.splits.keys() - {"trainval"}
        for record in dataset.splits[split].records
    }


def assert_same_boxes(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for key, (names, boxes) in expected.items():
        assert found[key][0] == names
        np.testing.assert_allclose(found[key][1], boxes, atol=tolerance, rtol=0)


def test_bccd_is_the_same_in_four_formats(real_data, tmp_path, tfds_folder):
    expected, *others = map(by_image, bccd_forms(real_data / "bccd_voc", tmp_path).values())
    assert len(expected) == 364 and len(others) == 3
    for found in others:
        assert_same_boxes(found, expected, 0.01)


def test_labelformats_exports_agree(real_data):
    """They round to whole pixels, and their VOC counts from 0."""
    home = real_data / "format_samples/labelformat"
    for name in ("COCO", "KITTI", "PascalVOC"):
        assert_same_boxes(by_image(home / name), by_image(home / "YOLOv8"), 2)
