import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from jaxdet.data import open_dataset, write_coco
from tests.data.fixtures import BOX, FORMATS, GREEN, coco, objects_of, table, yolo
from tests.helpers import coco_document, write_image, write_json


def test_figures_and_problems(jaxdet_command, tmp_path):
    objects = [(0, 7, BOX), (0, 7, [30, 0, 20, 20]), (1, 0, [5, 5, 0, 4]), (1, 0, [0, 0, 4, 4])]
    coco(tmp_path, objects, images=5)
    write_image(tmp_path / "images/1.png", 41, 20)
    (tmp_path / "images/2.png").write_bytes((tmp_path / "images/0.png").read_bytes()[:60])
    Image.new("RGB", (40, 20), "red").save(tmp_path / "images/4.png")
    write_image(tmp_path / "images/unlisted.png")
    shutil.copy(tmp_path / "images/4.png", tmp_path / "images/copy.png")
    document = coco_document([])
    document["images"][0]["file_name"] = "copy.png"
    write_json(tmp_path / "val.json", document)

    status, out, _ = jaxdet_command("data", tmp_path, "--json")
    train = json.loads(out)["splits"]["train"]
    assert status == 0 and (train["images"], train["boxes"], train["empty_images"]) == (5, 3, 3)
    assert train["per_class"] == {"red": 1, "green": 2, "blue": 0}
    assert train["objects_per_image"] == {"min": 0, "median": 0, "max": 2}
    assert train["box_side"] == {"min": 4, "median": 14.1, "max": 14.1}
    problems = {
        p["kind"]: (p["count"], " ".join(p["examples"])) for p in json.loads(out)["problems"]
    }
    expected = {
        "missing_images": (1, "3.png"),
        "unreadable_images": (2, "2.png: unreadable"),
        "dropped_boxes": (1, "1.png"),
        "clipped_boxes": (1, "0.png"),
        "shared_images": (1, "copy.png"),
        "left_out": (1, ""),
    }
    assert problems.keys() == expected.keys()
    assert all(problems[k][0] == n and text in problems[k][1] for k, (n, text) in expected.items())
    assert "1 images of val are also in train" in jaxdet_command("data", tmp_path)[1]


def test_an_unreadable_yolo_image_is_listed_and_cannot_be_scored(jaxdet_command, tmp_path):
    (yolo(tmp_path) / "train/images/a.JPG").write_text("no image")
    assert "a.JPG: unreadable image" in jaxdet_command("data", tmp_path)[1]
    assert jaxdet_command("score", tmp_path, write_json(tmp_path / "r.json", []))[0] == 2


@pytest.mark.parametrize("make", FORMATS)
def test_any_format_converts_to_coco(make, jaxdet_command, tmp_path):
    arguments = "data", make(tmp_path / "in"), "--coco", tmp_path / "out"
    assert jaxdet_command(*arguments)[0] == 0
    assert objects_of(tmp_path / "out") == GREEN
    (found,) = COCO(tmp_path / "out/annotations/instances_train.json").anns.values()
    assert (found["bbox"], found["area"]) == (BOX, 200)
    assert jaxdet_command(*arguments)[0] == 2 and objects_of(tmp_path / "out") == GREEN


def test_converting_keeps_namesakes_apart_and_stays_in_its_folder(tmp_path):
    files = [write_image(tmp_path / f"{width}/a.png", width) for width in (30, 40)]
    items = [(image, [[1, 1, 5, 5]]) for image in (*files, np.zeros((9, 9), np.uint8))]
    write_coco(open_dataset({"../up": items}), tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"30", "40", "out"}
    records = open_dataset(tmp_path / "out").split().records
    assert [record.image().width for record in records] == [30, 40, 9]


def test_sheets(jaxdet_command, coco_folder, tmp_path):
    sheets = []
    for options in ((), ("--recipe", "fcos", "augment=Mosaic")):
        assert jaxdet_command("data", coco_folder, "--sheet", tmp_path / "a.png", *options)[0] == 0
        sheets.append(Image.open(tmp_path / "a.png").size)
    assert sheets == [(4 * 388, 3 * 260), (4 * 388, 4 * 311)]
    photo = write_image(tmp_path / "photo.png")
    assert jaxdet_command("data", coco_folder, "--sheet", photo)[0] == 2
    assert Image.open(photo).size == (40, 20)


def test_it_needs_no_jax(tmp_path):
    program = (
        "import atexit, sys, jaxdet.cli; "
        "atexit.register(lambda: print('jax' in sys.modules)); jaxdet.cli.main()"
    )
    command = [
        sys.executable,
        "-c",
        program,
        "data",
        table(tmp_path),
        "--sheet",
        tmp_path / "s.png",
    ]
    assert subprocess.check_output(command, text=True).endswith("False\n")


def test_a_recipe_counts_the_objects_that_get_no_positive(tmp_path, jaxdet_command):
    """Locations lie at 4, 12, 20 and so on, and the second box holds none."""
    write_image(tmp_path / "0.png")
    objects = [(0, 0, [2, 2, 12, 12]), (0, 7, [21, 5, 6, 6])]
    path = write_json(tmp_path / "train.json", coco_document(objects))
    command = "data", path, "--recipe", "fcos-tiny", "image_size=40"
    found = json.loads(jaxdet_command(*command, "--json")[1])["assignment"]
    assert (found["objects"], found["without_positive"]) == (2, 1)
    assert found["per_class"] == {"red": 0, "green": 1, "blue": 0}
    assert (
        "leaves 1 of 2 objects with no positive, in 1 images: 1 small, 1 green."
        in jaxdet_command(*command)[1]
    )
