from itertools import islice

import numpy as np
import pytest
from PIL import Image
from scipy.stats import f_oneway

from jaxdet.data import RandomCrop, RandomFlip, RandomResize, Sample, Sizing, open_dataset
from jaxdet.data.batching import Samples, training_batches
from jaxdet.data.record import Annotation, make_record
from tests.helpers import assert_trees_close

AUGMENT = (RandomFlip(), RandomCrop(), RandomResize())


@pytest.mark.parametrize("transform", [RandomFlip(1), RandomCrop(0.3, 1), RandomResize(0.5)])
def test_boxes_stay_on_their_objects(transform):
    pixels = np.zeros((64, 192, 3), np.uint8)
    pixels[8:30, 130:180, 0] = pixels[35:60, 10:50, 1] = 255
    sample = Sample(
        Image.fromarray(pixels), np.array([[130.0, 8, 180, 30], [10, 35, 50, 60]]), np.arange(2)
    )
    for seed in range(40):
        image, boxes, labels = transform(sample, np.random.default_rng(seed))
        seen = [band.point(lambda value: value > 127).getbbox() for band in image.split()]
        assert labels.tolist() == [label for label, box in enumerate(seen) if box]
        np.testing.assert_allclose(boxes, np.reshape([box for box in seen if box], (-1, 4)), atol=1)


def test_sizing_follows_detrs_rule_onto_few_canvases():
    sizing = Sizing(1333, 800)
    assert sizing.resized((480, 640)) == (800, 1066)
    assert sizing.resized((640, 200)) == (1333, 417)
    sizes = [
        sizing.resized(tuple(size)) for size in np.random.default_rng(0).integers(1, 3000, (500, 2))
    ]
    assert all(
        np.all(np.less_equal((1, 1), size) & np.less_equal(size, sizing.canvas(size)))
        for size in sizes
    )
    assert len(set(map(sizing.canvas, sizes))) == 5


def batches(records, count, seed=0, first_step=0, augment=AUGMENT):
    return list(
        islice(training_batches(Samples(records, Sizing(32)), augment, 4, seed, first_step), count)
    )


def test_batches_follow_from_the_seed_and_the_step(coco_folder):
    records = open_dataset(coco_folder).splits["train"].records
    stream = batches(records, 6)
    assert_trees_close(batches(records, 2, first_step=4), stream[4:])
    orders = [
        np.concatenate([batch.indices for batch in epoch]).tolist()
        for epoch in (stream[:3], stream[3:], batches(records, 3, seed=1))
    ]
    assert all(sorted(order) == list(range(12)) for order in orders)
    assert len(set(map(tuple, orders))) == 3


def test_slots_and_canvas_are_sized_from_the_data():
    def record(size, objects):
        return make_record(
            0,
            "",
            lambda: Image.new("RGB", size[::-1]),
            size,
            [Annotation((1, 1, 5, 5), 0)] * objects,
        )

    (batch,) = batches([record((20, 40), 150), record((40, 20), 0)] * 2, 1, augment=())
    assert sorted(batch.targets.valid.sum(1)) == [0, 0, 150, 150]
    assert {tuple(size) for size in batch.images.sizes} == {(16, 32), (32, 16)}


def test_shapes_are_as_described():
    dataset = open_dataset("shapes")
    assert dataset.fingerprint == "2ec468cd3c5151f2"
    records = dataset.splits["train"].records
    assert {len(record.boxes) for record in records} == set(range(9))
    scales = np.sqrt(np.concatenate([record.areas for record in records]))
    assert scales.max() / scales.min() >= 6
    colours = [[] for _ in dataset.classes]
    for record in [record for record in records[:3000] if len(record.boxes)]:
        pixels, topmost = np.asarray(record.image()), record.boxes[-1].astype(int)
        colour = pixels[topmost[1::2].sum() // 2, topmost[::2].sum() // 2]
        assert Image.fromarray((pixels == colour).all(-1)).getbbox() == tuple(topmost)
        colours[record.labels[-1]].append(colour)
    assert f_oneway(*colours).pvalue.min() > 0.01
