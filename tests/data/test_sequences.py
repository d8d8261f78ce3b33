import weakref

import numpy as np
import pytest
from PIL import Image

from jaxdet.data import Sequences, open_dataset
from jaxdet.errors import UserError
from tests.data.fixtures import GREEN, objects_of
from tests.helpers import write_image

PIXELS, BOXES = np.zeros((20, 40, 3), np.uint8), [[10, 5, 30, 15]]


def test_items_of_every_form(tmp_path):
    file = write_image(tmp_path / "a.png")
    items = [
        (PIXELS, BOXES, ["green"]),
        (PIXELS[..., 0], np.array(BOXES), np.array([1])),
        (PIXELS.transpose(2, 0, 1), {"boxes": BOXES, "labels": [1.0]}),
        {"image": Image.fromarray(PIXELS), "boxes": BOXES, "labels": [1]},
        (str(file), BOXES, [1]),
        (file.read_bytes(), BOXES, [1]),
        (PIXELS, [], []),
    ]
    dataset = open_dataset(Sequences(items, classes=["red", "green"]))
    assert objects_of(dataset) == GREEN * 6
    assert {record.pixels().shape for record in dataset.split().records} == {(20, 40, 3)}


def test_classes_and_splits_are_inferred():
    dataset = open_dataset({"train": [(PIXELS, BOXES, [70])], "valid": [(PIXELS, BOXES, [8])]})
    assert dataset.classes == (("8", 8), ("70", 70)) and list(dataset.splits) == ["train", "val"]
    assert open_dataset([(PIXELS, BOXES)]).classes == (("object", 0),)


class Lazy:
    def __init__(self):
        self.alive, self.shade, self.boxes = weakref.WeakValueDictionary(), 0, BOXES

    def __len__(self):
        return 5

    def __getitem__(self, index):
        self.alive[index] = pixels = PIXELS + self.shade
        return pixels, self.boxes


def test_a_lazy_sequence_is_not_held_in_memory_and_must_not_change():
    lazy = Lazy()
    split = open_dataset(lazy).split()
    fingerprint = split.fingerprint
    assert not lazy.alive
    lazy.shade = 9
    assert open_dataset(lazy).split().fingerprint != fingerprint
    lazy.boxes = [[1, 1, 5, 5]]
    with pytest.raises(UserError, match=r"train\[2\]: its boxes have changed"):
        split.records[2].image()


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ((PIXELS, BOXES, [4]), "the label 4 is not in `classes`"),
        ((PIXELS, BOXES, [0, 1]), "it has 1 boxes, and labels of shape"),
        ((PIXELS, [1, 2, 3, 4], [0]), "boxes must be finite, of shape"),
        ((PIXELS, [[0.1, 0.1, 0.5, 0.5]], [0]), "boxes must be in pixels"),
        ((PIXELS / 255, BOXES, [0]), "An image array must be uint8"),
        ({"image": PIXELS}, "'boxes' is missing"),
        (PIXELS, "it has 20 parts"),
    ],
)
def test_bad_items_are_named(item, message):
    with pytest.raises(UserError, match=rf"train\[1\]: {message}"):
        open_dataset(Sequences([(PIXELS, BOXES, [0]), item], classes="abcd"))
