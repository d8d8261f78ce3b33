import json
from dataclasses import replace

import pytest

from jaxdet.data import open_dataset
from jaxdet.errors import UserError
from tests.data.fixtures import (
    BOX,
    FORMATS,
    GREEN,
    KITTI,
    OBJECT,
    ROW,
    XML,
    coco,
    cvat,
    kitti,
    objects_of,
    plain_text,
    voc,
    write,
    yolo,
)
from tests.helpers import CATEGORIES, coco_document, write_image, write_json, write_scenes

LAUGHS = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
ALIASES = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(12))


@pytest.mark.parametrize("make", FORMATS)
def test_every_format_gives_the_same_box(make, tmp_path):
    assert objects_of(make(tmp_path)) == GREEN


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
    assert objects_of(yolo(tmp_path, rows)) == GREEN


@pytest.mark.parametrize(
    "config",
    [
        "train: ../train/images\ntest: ../test/images\nnames: {0: no, 1: green}",
        "path: /somewhere/else\nTrain: [train/images]\nNames:\n  - red\n  - green",
        "train: C:\\Users\\me\\set\\train\\images\nnames: [red, green]",
        "train: train/images\nnames: !!python/object/apply:os.getcwd [red, green]",
        "train: train/images\nnames: [red, green]\nkpt_shape: [1, 2]",
        "nc: 2\nnames: [red, green]",
        "train: training/images\nval:\nnames: [red, green]",
    ],
)
def test_yolo_paths_as_exported(config, tmp_path):
    assert objects_of(yolo(tmp_path, config=config)) == GREEN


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


def test_of_readings_that_agree_the_one_with_splits_is_taken(tmp_path):
    rows = "file,class,split,x,y,w,h\na.jpg,green,train,10,5,20,10\nb.jpg,green,Valid,10.4,5,20,10"
    write(voc(voc(tmp_path), name="b") / "boxes.csv", rows)
    assert list(open_dataset(tmp_path).splits) == ["train", "val"]


@pytest.mark.parametrize("row", ["green,15,5,30,15", "red,10,5,30,15", ",,,,"])
def test_readings_that_disagree_need_a_choice(row, tmp_path):
    voc(voc(tmp_path), OBJECT.replace("green", "red"), name="b")
    write(tmp_path / "boxes.csv", f"file,class,x1,y1,x2,y2\na.jpg,{row}\nb.jpg,red,10,5,30,15")
    with pytest.raises(UserError, match=r"differ in 1 images \(a.jpg\)") as error:
        open_dataset(tmp_path)
    assert f"--data: voc:{tmp_path} or csv:{tmp_path}" in str(error.value)
    assert objects_of(f"voc:{tmp_path}")[:1] == GREEN != objects_of(f"csv:{tmp_path}")[:1]


def test_sloppy_coco_keeps_every_box(tmp_path):
    document = coco_document(
        [("0", "7", ["10", 5, 20, 10]), (0.0, 7, BOX, {"id": 0, "area": None})]
    )
    document["annotations"][0] |= {"iscrowd": "0", "area": "", "segmentation": [[float("nan")]]}
    document["images"][0] = {"id": "0", "file_name": "C:\\set\\images\\0.PNG"}
    write(coco(tmp_path) / "train.json", "\ufeff" + json.dumps(document))
    assert objects_of(tmp_path) == GREEN * 2
    assert open_dataset(tmp_path).split().records[0].areas.tolist() == [200, 200]


def test_rotated_and_pose_labels_give_the_upright_box(tmp_path):
    pose = "train: train/images\nnames: [red, green]\nkpt_shape: [2, 2]"
    turned = '<box label="green" xtl="15" ytl="0" xbr="25" ybr="20" rotation="90"/>'
    for folder in (
        yolo(tmp_path / "pose", ROW.strip() + " 0 0 1 1", pose),
        yolo(tmp_path / "obb", "1 .5 .25 .75 .5 .5 .75 .25 .5"),
        coco(tmp_path / "coco", [(0, 7, [15, 0, 10, 20], {"attributes": {"rotation": 270.0}})]),
        cvat(tmp_path / "cvat", turned),
    ):
        assert objects_of(folder) == GREEN


def test_cvat_shapes_with_an_area_are_boxes_and_the_rest_are_counted(tmp_path):
    shapes = """<polygon label="green" points="10,5;30,8;20,15"/>
    <ellipse label="green" cx="20" cy="10" rx="5" ry="10" rotation="90"/>
    <mask label="green" left="10" top="5" width="20" height="10" rle="0, 200"/>
    <points label="green" points="1,1"/><box label="" xtl="1" ytl="1" xbr="2" ybr="2"/>"""
    assert objects_of(cvat(tmp_path, shapes)) == GREEN * 3
    assert sum(open_dataset(tmp_path).left_out.values()) == 2


def test_cvat_tracks(tmp_path):
    write_image(tmp_path / "images/frame_000003.PNG")
    box = '<box frame="{}" outside="{}" xtl="10" ytl="5" xbr="30" ybr="15"/>'
    track = f'<track id="0" label="green">{box.format(3, 0)}{box.format(4, 1)}</track>'
    assert objects_of(write(tmp_path / "a.xml", f"<annotations>{track}</annotations>")) == GREEN


def test_kitti_splits_names_with_spaces_and_empty_files(tmp_path):
    kitti(kitti(kitti(tmp_path), KITTI.format("traffic light"), "000002"), "", "000003")
    write(tmp_path / "ImageSets/train.txt", "000001\n000003\n")
    write(tmp_path / "ImageSets/val.txt", "000002\n")
    dataset = open_dataset(tmp_path)
    assert objects_of(dataset) == [("traffic light", [10, 5, 30, 15])]
    homes = [record.source.parts[-3:-1] for record in dataset.splits["train"].records]
    assert homes == [("training", "image_2")] * 2
    assert dataset.left_out == {"DontCare regions": 1}


def test_yolo_without_names_numbers_its_classes_and_counts_stray_labels(tmp_path):
    write(yolo(tmp_path, config=None) / "train/labels/gone.txt", ROW)
    write_image(tmp_path / "train/images/background.png")
    dataset = open_dataset(tmp_path)
    assert dataset.classes == (("1", 1),) and len(dataset.split().records) == 2
    assert list(dataset.left_out.values()) == [1]


def test_four_unnamed_numbers_are_read_as_told_or_as_fits(tmp_path):
    assert objects_of(plain_text(tmp_path, "green 25 5 8 10")) == [("green", [25, 5, 33, 15])]
    assert objects_of(f"xywh:{plain_text(tmp_path, 'green 10 5 20 10')}") == GREEN
    assert objects_of(f"text:xyxy:{tmp_path}") == [("green", [10, 5, 20, 10])]


def test_names_with_spaces_and_accents_are_found(tmp_path):
    write_image(tmp_path / "cafe\u0301 猫.JPEG")
    write(tmp_path / "x.xml", XML.format(name="caf\xe9 猫", objects=OBJECT).replace("jpg", "jpeg"))
    assert objects_of(tmp_path) == GREEN


def test_class_names_in_another_letter_case_are_one_class(tmp_path):
    names = ["green", "Green", "green", "a", "A"]
    dataset = open_dataset(voc(tmp_path, "".join(OBJECT.replace("green", n) for n in names)))
    assert [category.name for category in dataset.classes] == ["A", "a", "green"]


def test_a_folder_of_test_data_is_not_trained_on_unless_its_file_is_named(tmp_path):
    write_json(tmp_path / "test.json", coco_document([], images=9))
    with pytest.raises(UserError, match="needs a split named 'train'"):
        open_dataset(tmp_path).for_training()
    assert len(open_dataset(tmp_path / "test.json").for_training().splits["train"].records) == 8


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
        (lambda p: write(p / "a.json", "[" * 10**6), "found no annotations"),
        (lambda p: write(p / "a.json", '{"a":' * 10**6), "a.json: it nests more than"),
        (lambda p: write(p / "a.xml", "<a>" * 10**5 + "</a>" * 10**5), "a.xml: it nests more than"),
        (lambda p: write(p / "a.yaml", "[" * 10**6), "a.yaml: it nests more than"),
        (
            lambda p: write(p / "a.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><a>&e10;</a>'),
            "a.xml: not valid XML",
        ),
        (
            lambda p: write(
                p / "a.xml",
                f'<!DOCTYPE a [<!ENTITY e SYSTEM "{write(p / "e", "e").as_uri()}">]><a>&e;</a>',
            ),
            "a.xml: not valid XML .*entity",
        ),
        (lambda p: yolo(p, config=f"a0: &a0 x\n{ALIASES}train: *a12\nnames: [a]"), "write a path"),
        (lambda p: voc(p, OBJECT.replace("bndbox", "robndbox")), "rotated boxes are not read"),
        (lambda p: yolo(p, "1 .5 .5 .5 .5 .1 .1 2"), "pose labels need kpt_shape"),
        (lambda p: kitti(p, KITTI.format("a") + "b 1 2 3"), "000001.txt, line 2: .* 14 numbers"),
        (lambda p: plain_text(p, "a 1 2 8 9"), "Put xyxy: or xywh: before"),
        (lambda p: cvat(p, '<box label="a" xtl="1"/>'), "<image> 'a.jpg': <box>'s xtl, ytl"),
        (
            lambda p: coco(p, [(0, 7, BOX), (0, 4, BOX)]),
            r"train.json: annotations\[1\]: category 4",
        ),
        (lambda p: coco(p, [(3, 7, BOX)]), r"annotations\[0\]: no image has the id 3"),
        (lambda p: coco(p, [(0, 7, [1, 2, 3])]), r"annotations\[0\].bbox: .* 4 finite numbers"),
        (lambda p: coco(p, [(0, 7, [1, 2, 3, float("nan")])]), "bbox is 4 finite"),
        (
            lambda p: coco(p, categories=[*CATEGORIES, {"id": 9}]),
            r"categories\[3\]: .* missing .* `name`",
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


@pytest.mark.parametrize(("val", "trained"), [(slice(3, 6), 3), (slice(2), 3), (slice(5), 5)])
def test_validation_images_are_trained_on_only_if_there_are_no_others(val, trained):
    whole = open_dataset("shapes").split()
    splits = {
        "train": replace(whole, records=whole.records[:5]),
        "val": replace(whole, records=whole.records[val]),
    }
    chosen = replace(open_dataset("shapes"), splits=splits).for_training().splits
    assert chosen["val"] is splits["val"] and len(chosen["train"].records) == trained
    assert trained == 5 or not {*chosen["train"].records} & {*chosen["val"].records}
