import json
import re

import numpy as np
import pytest
from PIL import Image

from jaxdet.data import open_dataset
from jaxdet.data.batching import verify
from jaxdet.errors import UserError
from tests.helpers import CATEGORIES, coco_document, write_image, write_json, write_scenes

BOX = [10, 5, 20, 10]  # xywh on a 40x20 image
XML = """<annotation><filename>{name}.jpg</filename>
<size><width>40</width><height>20</height></size>
{objects}</annotation>"""
OBJECT = """<object><name>green</name><difficult>0</difficult>
<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin>
<xmax>2</xmax><ymax>2</ymax></bndbox></part>
<bndbox><xmin>11</xmin><xmax>30</xmax><ymin>6.0</ymin><ymax>15</ymax></bndbox></object>"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def coco(folder, objects=((0, 7, BOX),), **options):
    write_image(folder / "images/0.png")
    write_json(folder / "train.json", coco_document(objects, **options))
    return folder


def voc(folder, objects=OBJECT, name="a"):
    write_image(folder / f"JPEGImages/{name}.jpg")
    write(folder / f"Annotations/{name}.xml", XML.format(name=name, objects=objects))
    return folder


def yolo(folder, rows="1 0.5 0.5 0.5 0.5\n", config="train: train/images\nnames: [red, green]"):
    write_image(folder / "train/images/a.JPG")
    write(folder / "train/labels/a.txt", rows)
    write(folder / "data.yaml", config)
    return folder


def objects_of(path, split=None):
    dataset = open_dataset(path)
    verify(dataset.split(split).records)
    return [
        (dataset.classes[label].name, box.tolist())
        for record in dataset.split(split).records
        for box, label in zip(*record.for_training[:2], strict=True)
    ]


@pytest.mark.parametrize("make", [coco, voc, yolo])
def test_every_format_gives_the_same_box(make, tmp_path):
    assert objects_of(make(tmp_path)) == [("green", [10, 5, 30, 15])]


@pytest.mark.parametrize(
    "rows",
    [
        "\ufeff\r\n1 0.5 0.5 0.5 0.5\r\n\r\n",
        "# class x y w h\n1.0\t.5\t5e-1  0.5 0.5 ",
        "1,0.5,0.5,0.5,0.5",
        "1, 0.5, 0.5, 0.5, 0.5",
        "1;0,5;0,5;0,5;0,5",
        "1 0.25 0.25 0.75 0.4 0.5 0.75",
    ],
)
def test_yolo_rows_as_people_save_them(rows, tmp_path):
    assert objects_of(yolo(tmp_path, rows)) == [("green", [10, 5, 30, 15])]


@pytest.mark.parametrize(
    "config",
    [
        "train: ../train/images\ntest: ../test/images\nnames: {0: no, 1: green}",
        "path: /somewhere/else\nTrain: [train/images]\nNames:\n  - red\n  - green",
        "train: C:\\Users\\me\\set\\train\\images\nnames: [red, green]",
        "train: training/images\nval:\nnames: [red, green]",
    ],
)
def test_yolo_paths_as_exported(config, tmp_path):
    assert objects_of(yolo(tmp_path, config=config)) == [("green", [10, 5, 30, 15])]


def test_images_without_objects_are_kept(tmp_path):
    write_image(yolo(tmp_path / "yolo") / "train/images/background.png")
    voc(voc(tmp_path / "voc"), objects="", name="b")
    coco(tmp_path / "coco", images=2)
    for name in ("yolo", "voc", "coco"):
        assert [len(r.boxes) for r in open_dataset(tmp_path / name).split().records] == [1, 0]


def test_sparse_category_ids_become_dense_labels(tmp_path):
    dataset = open_dataset(coco(tmp_path, [(0, 2905442, BOX), (0, 0, BOX)]))
    assert [category.id for category in dataset.classes] == [0, 7, 2905442]
    assert dataset.split().records[0].labels.tolist() == [2, 0]


def test_splits_that_disagree_are_joined_by_name(tmp_path):
    renumbered = [{"id": 0, "name": " blue "}, {"id": 1, "name": "pink"}]
    write_json(coco(tmp_path) / "valid.json", coco_document([(0, 0, BOX), (0, 1, BOX)], renumbered))
    assert [c.name for c in open_dataset(tmp_path).classes] == ["red", "green", "blue", "pink"]
    assert [name for name, _ in objects_of(tmp_path, "validation")] == ["blue", "pink"]


def test_each_split_finds_its_own_images(coco_folder):
    for name, split in open_dataset(coco_folder).splits.items():
        assert {record.source.parent.name for record in split.records} == {name}


def test_a_missing_image_is_not_taken_from_another_split(tmp_path):
    (write_scenes(tmp_path, train=3, val=3) / "val/1.png").unlink()
    with pytest.raises(UserError, match=r"1\.png: no such image"):
        objects_of(tmp_path, "val")


def test_a_partial_export_in_another_format_is_passed_over(tmp_path):
    yolo(tmp_path, config="train: train/images\nval: train/images\nnames: [red, green]")
    write_json(tmp_path / "val.json", coco_document([]))
    assert set(open_dataset(tmp_path).splits) == {"train", "val"}


def test_an_unused_twin_of_a_class_is_dropped(tmp_path):
    dataset = open_dataset(
        coco(tmp_path, categories=[{"id": 0, "name": "a"}, {"id": 7, "name": "a"}])
    )
    assert dataset.classes == (("a", 7),)


def test_degenerate_boxes_are_clipped_or_dropped_and_counted(tmp_path):
    boxes = [[5, 5, 9, 0], [20, 15, -5, -5], [50, 0, 5, 5], [30, 10, 30, 30]]
    objects = [(0, 0, box) for box in boxes] + [(0, 7, BOX), (0, 7, BOX, {"iscrowd": 1})]
    assert objects_of(coco(tmp_path, objects)) == [
        ("red", [30, 10, 40, 20]),
        ("green", [10, 5, 30, 15]),
    ]
    split = open_dataset(tmp_path).split()
    assert split.counts() == {"images": 1, "boxes": 2, "crowd": 1, "dropped": 3, "clipped": 1}
    assert len(split.records[0].boxes) == 6


def test_voc_image_sets(tmp_path):
    voc(voc(tmp_path), name="b c")
    write(tmp_path / "ImageSets/Main/train.txt", "a\r\n\r\n")
    write(tmp_path / "ImageSets/Main/Valid.txt", "b c.jpg")
    write(tmp_path / "ImageSets/Main/green_train.txt", "a 1")
    splits = open_dataset(tmp_path).splits
    assert {name: [r.file_name for r in s.records] for name, s in splits.items()} == {
        "train": ["a.jpg"],
        "val": ["b c.jpg"],
    }


def test_validation_is_held_out_of_training_and_never_taken_from_test(tmp_path):
    write_json(coco(tmp_path, images=20) / "test.json", coco_document([]))
    first, second = (open_dataset(tmp_path).for_training().splits for _ in range(2))
    train, val, again = (
        {r.id for r in split.records} for split in (first["train"], first["val"], second["val"])
    )
    assert (len(train), len(val)) == (17, 3) and not train & val and val == again


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: p / "missing", "missing: no such file"),
        (lambda p: p, "found no annotations"),
        (lambda p: write(p / "a.json", '{"images": [\n{,]}'), "a.json: not valid JSON.*line 2"),
        (lambda p: write(p / "a.json", "[" * 10**6), "a.json: not valid JSON"),
        (
            lambda p: coco(p, [(0, 7, BOX), (0, 4, BOX)]),
            r"train.json: annotations\[1\]: category 4",
        ),
        (lambda p: coco(p, [(3, 7, BOX)]), r"annotations\[0\]: no image has the id 3"),
        (lambda p: coco(p, [(0, 7, [1, 2, 3])]), r"annotations\[0\]: bbox must be 4"),
        (lambda p: coco(p, [(0, 7, [1, 2, 3, float("nan")])]), "bbox must be 4 finite"),
        (
            lambda p: coco(p, categories=[*CATEGORIES, {"id": 9}]),
            r"categories\[3\]: the field 'name'",
        ),
        (lambda p: coco(p, [(0, 7, BOX)] * 10_001), "the limit is 10000"),
        (lambda p: coco(p, categories=[{"id": 7, "name": None}]), "the name is empty"),
        (lambda p: coco(p, images=2), "1.png: no such image"),
        (lambda p: write(coco(p) / "images/0.png", "text").parents[1], "0.png: unreadable image"),
        (lambda p: voc(p, "<object>"), "a.xml: not valid XML.*line 3"),
        (lambda p: voc(p, OBJECT + OBJECT.replace("30", "x")), "a.xml: <object> 2: <bndbox>"),
        (lambda p: write(voc(p) / "ImageSets/Main/val.txt", "a\nz").parents[2], "val.txt, line 2"),
        (lambda p: yolo(p, "\n2 .5 .5 .5 .5"), "a.txt, line 2: class 2 is not among"),
        (lambda p: yolo(p, "-1 .5 .5 .5 .5"), "class -1"),
        (lambda p: yolo(p, "1 20 10 20 10"), "not pixels"),
        (lambda p: yolo(p, "1 .5 .5 .5"), "not 3 numbers"),
        (lambda p: yolo(p, config="train: pictures\nnames: [a]"), "data.yaml: train: 'pictures'"),
        (lambda p: yolo(p, config="names: [a"), "data.yaml: not valid YAML"),
    ],
)
def test_bad_input_is_named(make, message, tmp_path):
    with pytest.raises(UserError, match=message):
        objects_of(make(tmp_path))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_applied_and_checked(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    document = json.loads(json.dumps(coco_document([])).replace("png", suffix))
    write_json(tmp_path / "a.json", document)
    write_image(tmp_path / f"0.{suffix}", 20, 40, exif=exif)
    (record,) = open_dataset(tmp_path).split().records
    record.verify()
    assert record.image().size == (40, 20)
    write_image(tmp_path / f"0.{suffix}", 40, 20, exif=exif)
    with pytest.raises(UserError, match=re.escape("is 20x40 when upright")):
        record.verify()


def test_sixteen_bit_images_are_rescaled(tmp_path):
    Image.fromarray(np.full((20, 40), 0x8000, np.uint16)).save(coco(tmp_path) / "images/0.png")
    assert open_dataset(tmp_path).split().records[0].image().getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize(
    ("folder", "classes", "counts"),
    [
        ("bccd_voc/BCCD", 3, {"train": (205, 2805), "val": (87, 1138), "test": (72, 945)}),
        ("chess_yolo", 13, {"train": (606, 6324), "val": (58, 386), "test": (29, 376)}),
        ("coco_val2017_74", 80, {"val": (74, 629 - 8)}),
    ],
)
def test_real_datasets(real_data, folder, classes, counts):
    dataset = open_dataset(real_data / folder)
    assert len(dataset.classes) == classes
    for name, expected in counts.items():
        verify(dataset.splits[name].records)
        found = dataset.splits[name].counts()
        assert (found["images"], found["boxes"]) == expected
