"""One green box, at (10, 5, 30, 15) on a 40x20 image, in every format."""

from jaxdet.data import open_dataset
from tests.helpers import coco_document, write_image, write_json

GREEN = [("green", [10, 5, 30, 15])]
BOX = [10, 5, 20, 10]  # xywh
XML = """<annotation><filename>{name}.jpg</filename>
<size><width>40</width><height>20</height></size>
{objects}</annotation>"""
OBJECT = """<object><name>green</name><difficult>0</difficult>
<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin>
<xmax>2</xmax><ymax>2</ymax></bndbox></part>
<bndbox><xmin>11</xmin><xmax>30</xmax><ymin>6.0</ymin><ymax>15</ymax></bndbox></object>"""
ROW = "1 0.5 0.5 0.5 0.5\n"
KITTI = "{} 0.0 0 -1.5 10 5 30 15 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n"
KITTI_ROWS = KITTI.format("green") + KITTI.format("DontCare")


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


def yolo(folder, rows=ROW, config="train: train/images\nnames: [red, green]"):
    write_image(folder / "train/images/a.JPG")
    write(folder / "train/labels/a.txt", rows)
    if config:
        write(folder / "data.yaml", config)
    return folder


def bare_yolo(folder):
    return write(yolo(folder, config=None) / "classes.txt", "red\r\ngreen\r\n").parent


def darknet(folder):
    write_image(folder / "obj/a.jpg")
    write(folder / "obj/a.txt", ROW)
    write(folder / "list.txt", "/home/someone/darknet/data/obj/a.jpg\n")
    write(folder / "obj.names", "red\ngreen\n")
    return write(folder / "obj.data", "train = data/list.txt\nnames = data/obj.names").parent


def table(folder, text="file,class,x1,y1,x2,y2\na.jpg,green,10,5,30,15\n", name="boxes.csv"):
    write_image(folder / "images/a.jpg")
    return write(folder / name, text).parent


def kitti(folder, rows=KITTI_ROWS, name="000001"):
    for home in ("training/image_2", "training/image_3", "testing/image_2"):
        write_image(folder / home / f"{name}.png")
    write(folder / f"training/calib/{name}.txt", "P0: " + "1.0 " * 12)
    write(folder / f"training/label_2/{name}.txt", rows)
    return folder


def plain_text(folder, rows="green 10 5 30 15"):
    write_image(folder / "a.jpg", width=36)  # too narrow for a width of 30 from 10
    return write(folder / "a.txt", rows).parent


def cvat(folder, shapes='<box label="green" xtl="10" ytl="5" xbr="30" ybr="15"/>'):
    write_image(folder / "images/a.jpg")
    image = f'<image name="a.jpg" width="40" height="20">{shapes}</image>'
    return write(folder / "annotations.xml", f"<annotations>{image}</annotations>").parent


FORMATS = [coco, voc, yolo, bare_yolo, darknet, table, kitti, plain_text, cvat]


def objects_of(source, split=None):
    dataset = open_dataset(source)
    dataset.split(split).verify()
    return [
        (dataset.classes[label].name, box.astype(float).round(2).tolist())
        for record in dataset.split(split).records
        for box, label in zip(*record.for_training, strict=True)
    ]
