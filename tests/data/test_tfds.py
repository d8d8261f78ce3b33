import shutil
import sys

import numpy as np
import pytest
from tensorflow_datasets import features

from jaxdet.data import open_dataset, write_coco
from jaxdet.errors import UserError
from tests.data.builders import catalogue_features, define, voc_example
from tests.data.fixtures import OBJECT, objects_of, voc
from tests.helpers import write_image

NAMES = ["red", "green"]
BBOX = features.BBox(ymin=0.1, xmin=0.25, ymax=0.5, xmax=0.75)
GREEN = [("green", [10, 2, 30, 10])]
WHOLE = {"id": 1, "area": 99, "bbox": BBOX, "label": 1}
EXAMPLES = {
    "coco": {
        "image/filename": "a.jpg",
        "image/id": 139,
        "objects": [WHOLE | {"is_crowd": crowd} for crowd in (False, True)],
    },
    "lvis": {
        "image/id": 139,
        "neg_category_ids": [0],
    },
    "open_images_v4": {
        "image/filename": "a.jpg",
        "objects": [{"label": 0}] * 3,
        "bobjects": [
            {"bbox": BBOX, "label": 1, "is_group_of": flag, "source": 0} for flag in (-1, 1)
        ],
    },
    "kitti": {
        "image/file_name": "a.jpg",
        "objects": [
            {"bbox": features.BBox(0.5, 0.25, 0.9, 0.75), "type": 1, "occluded": 0, "rotation_y": 0}
        ],
    },
}


@pytest.mark.parametrize("kind", EXAMPLES)
def test_the_catalogues_features(kind, tmp_path, tfds_folder):
    example = EXAMPLES[kind] | {"image": write_image(tmp_path / "a.jpg")}
    if kind == "lvis":
        example["objects"] = [WHOLE | {"segmentation": write_image(tmp_path / "mask.png")}]
    empty = example | {"objects": []} | ({"bobjects": []} if "bobjects" in example else {})
    define(
        f"like_{kind}", catalogue_features(kind, NAMES), {"train": [empty], "validation": [example]}
    )
    dataset = open_dataset(f"tfds:like_{kind}")
    assert objects_of(dataset, "val") == GREEN and objects_of(dataset, "train") == []
    (record,) = dataset.splits["val"].records
    assert record.stored() == (tmp_path / "a.jpg").read_bytes()
    assert record.crowd.sum() == (kind in ("coco", "open_images_v4"))
    assert (record.id, record.areas[0]) == (
        (139, 99) if "image/id" in example else (0, pytest.approx(160))
    )
    assert "tensorflow" not in sys.modules


def test_voc_gives_the_boxes_of_its_xml(tmp_path, tfds_folder):
    hard = OBJECT.replace("<difficult>0", "<difficult>1").replace("<xmin>11", "<xmin>1")
    folder = voc(tmp_path / "voc", OBJECT + hard)
    objects = [("green", 11, 6, 30, 15, False), ("green", 1, 6, 30, 15, True)]
    example = voc_example(folder / "JPEGImages/a.jpg", objects, 40, 20)
    define("like_voc", catalogue_features("voc", NAMES), {"train": [example]})
    write_coco(open_dataset("tfds:like_voc"), tmp_path / "coco")
    for source in ("tfds:like_voc", tfds_folder / "like_voc", tmp_path / "coco"):
        assert objects_of(source) == objects_of(folder)
        assert open_dataset(source).split().records[0].difficult.tolist() == [False, True]


def test_a_prepared_catalogue_set_opens_by_its_name_and_is_indexed_once(
    tmp_path, tfds_folder, monkeypatch
):
    example = EXAMPLES["coco"] | {"image": write_image(tmp_path / "a.jpg")}
    define("stand_in", catalogue_features("coco", NAMES), {"validation": [example]})
    open_dataset("tfds:stand_in")
    with pytest.raises(
        UserError, match=r"(?s)needs TensorFlow.*tfds build coco/2017 --file_format"
    ):
        open_dataset("tfds:coco/2017")
    shutil.move(tfds_folder / "stand_in", tfds_folder / "coco/2017")
    monkeypatch.setattr("jaxdet.data.readers.tfds_index._LEAST_KEPT", 1)
    assert objects_of("tfds:coco/2017") == GREEN
    monkeypatch.setattr("jaxdet.data.readers.tfds._row", lambda *_: pytest.fail("read again"))
    assert objects_of("tfds:coco/2017") == GREEN


def test_a_builder_with_its_own_names_and_box_format(tmp_path, tfds_folder):
    boxes = features.Sequence(
        {"box": features.BBoxFeature(bbox_format="XYWH"), "kind": features.ClassLabel(names=NAMES)}
    )
    example = {
        "photo": write_image(tmp_path / "a.png"),
        "things": [{"box": np.float32([10, 2, 20, 8]), "kind": 1}],
    }
    define("own_names", {"photo": features.Image(), "things": boxes}, {"train": [example]})
    assert objects_of("tfds:own_names") == GREEN


def test_other_datasets_are_refused(tmp_path, tfds_folder):
    define(
        "no_boxes",
        {"image": features.Image()},
        {"train": [{"image": write_image(tmp_path / "a.png")}]},
    )
    for name, message in {
        "no_boxes": "needs an Image and a BBoxFeature",
        "nothing": "no such dataset",
        "a b": "tfds:a b",
    }.items():
        with pytest.raises(UserError, match=message):
            open_dataset(f"tfds:{name}")
