import pytest

from jaxdet.data import open_dataset
from jaxdet.errors import UserError
from tests.data.fixtures import GREEN, objects_of, table, voc, write
from tests.helpers import write_image

HEADER = "file,class,x1,y1,x2,y2\n"


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,20,green,11,6,30,15",
        "filename,cell_type,xmin,xmax,ymin,ymax\na.jpg,green,11,30,6,15",
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax\na,click,green,1,.25,.75,.25,.75",
        "file,class,x1,y1,x2,y2,width,height\na.jpg,green,10,5,30,15,20,10",
        "image,label,x,y,width,height\nimages/a.jpg,green,10,5,20,10",
        "image,label,x0,y0,x1,y1\nD:\\set\\images\\A.JPG,green,10,5,30,15",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ngreen,10,5,20,10,a.jpg",
        "Image Path,Class ID,Class Name,X Center (px),Y Center (px),W,H\na.jpg,3,green,20,10,20,10",
        'image_id,width,height,bbox_xywh,colour\na,40,20,"[10.0, 5.0, 20.0, 10.0]",green',
        "name,class,box_xyxy\na.jpg,green,(10 5 30 15)",
        '\ufeff"FILE","CLASS","X1","Y1","X2","Y2"\r\n\r\n"a.jpg"," green ",10,5,30,15\r\n,,,,,\r\n',
        "sep=;\nOur boxes, from May;;\n\nfile;class;x1;y1;x2;y2;\na.jpg;green;10,0;5;30,00;15;\n",
        "file\tclass\tx1\ty1\tx2\ty2\ra.jpg\tgreen\t1e1\t5\t30\t15\r",
        "file | class | x1 | y1 | x2 | y2\na.jpg | green | 10 | 5 | 30 | 15",
        f"{HEADER}a.jpg,green,10,5,30,15\n{HEADER}",
    ],
)
def test_tables_as_people_write_them(text, tmp_path):
    assert objects_of(table(tmp_path, text)) == GREEN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,10,5,30,15,green", "found no rows under a header that names an image and a box"),
        (HEADER + "\na.jpg,green,10,5,30", "line 3: x1, y1, x2, y2 must be 4 finite"),
        (HEADER + "a.jpg,green,10,5,30,15,5", "line 2: it has 7 cells"),
        (HEADER + "a.jpg,,10,5,30,15", "line 2: the box has no class"),
        (HEADER + ",green,10,5,30,15", "line 2: it names no image"),
        (HEADER + 'a.jpg,"green,10,5,30,15', "line 2: not valid CSV"),
        (HEADER + 'a.jpg,green,10,5,"1,030",15', "'1,030' could mark decimals or thousands"),
        ("file,class,box\na.jpg,green,1 2 8 9", "Put xyxy: or xywh: before"),
        ("file,class,x,y,w,h\na.jpg,green,.8,.8,.4,.4", "better if x and y are centres"),
        ("file,pet,owner,x,y,w,h\na.jpg,cat,me,1,1,4,4", "which of pet, owner is the class"),
    ],
)
def test_unclear_tables_are_explained(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        open_dataset(table(tmp_path, text))


def test_one_file_a_split_beside_a_copy_of_all(tmp_path):
    rows = {"train": "a.jpg,green,10,5,30,15\nc.jpg,,,,,\n", "valid": "b.jpg,red,1,1,9,9\n"}
    for name in "bcd":
        write_image(tmp_path / f"images/{name}.jpg")
    for split, own in rows.items():
        table(tmp_path, HEADER + own, f"{split}_labels.csv")
    table(tmp_path, HEADER + "".join(rows.values()), "all.csv")
    table(tmp_path, "file,class,score,x1,y1,x2,y2\na.jpg,red,0.3,1,1,2,2", "detections.csv")
    dataset = open_dataset(tmp_path)
    counts = {name: [len(r.boxes) for r in split.records] for name, split in dataset.splits.items()}
    assert counts == {"train": [1, 0], "val": [1]}
    assert dataset.left_out == {"images that are in no split": 1}
    table(tmp_path, HEADER + "b.jpg,red,20,1,29,9", "all.csv")
    with pytest.raises(UserError, match=r"differ in 1 images.*csv:.* or .*all.csv"):
        open_dataset(tmp_path)
    assert list(open_dataset(f"csv:{tmp_path}").splits) == ["train", "val"]


def test_a_faulty_table_beside_another_format_is_passed_over(tmp_path, capsys):
    write(voc(tmp_path) / "notes.csv", HEADER + "a.jpg,green,?,?,?,?")
    assert objects_of(tmp_path) == GREEN
    assert "notes.csv, line 2" in capsys.readouterr().err
