from itertools import islice

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy.stats import f_oneway

from jaxdet import data
from jaxdet.data import Record, Sample, Sizing, open_dataset
from jaxdet.data.loader import Loader
from jaxdet.data.samples import Samples
from jaxdet.data.sampling import repeat_factors
from jaxdet.errors import UserError
from tests.helpers import assert_trees_close


def darken(sample, rng):
    return sample._replace(image=ImageEnhance.Brightness(sample.image).enhance(rng.random()))


AUGMENT = (
    data.Until([data.Mosaic(probability=0.5), data.MixUp()]),
    darken,
    data.OneOf([data.DetrMultiScale(), data.LargeScaleJitter(), data.ZoomOut(), data.IouCrop()]),
    data.Sometimes([data.CopyPaste(), data.ColorJitter(), data.RandomCrop(), data.RandomResize()]),
    data.RandomFlip(),
)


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


def batches(records, count, seed=0, first_step=0, augment=AUGMENT, **options):
    loader = Loader(Samples(records, Sizing(32)), augment, 4, seed, **options)
    return list(islice(loader.batches(first_step), count))


def blank_records(*images):
    """Each is a size and its objects' labels."""
    items = [(Image.new("RGB", size[::-1]), [(1, 1, 5, 5)] * len(own), own) for size, own in images]
    return open_dataset(items).split().records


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


def test_processes_read_only_their_own_rows_of_the_same_batches(coco_folder):
    records = open_dataset(coco_folder).splits["train"].records
    loader = Loader(Samples(records, Sizing(32)), AUGMENT, 4, 0)
    shares = [list(islice(loader.batches(2, index, 2), 3)) for index in range(2)]
    joined = jax.tree.map(lambda *rows: np.concatenate(rows), *shares)
    assert_trees_close(joined, batches(records, 5)[2:], rtol=0)


def test_batches_do_not_depend_on_the_number_of_workers(coco_folder):
    records = open_dataset(coco_folder).splits["train"].records
    for seed in range(3):
        alone, *others = (
            batches(records, 12, seed, workers=n, repeat_threshold=0.9, progress_at=lambda s: s / 9)
            for n in (1, 2, 7)
        )
        assert_trees_close([alone] * 2, others, rtol=0)
        assert len({batch.targets.valid.shape for batch in alone}) == 1


def test_a_batchs_memory_is_not_reused_while_any_part_of_it_is_held(coco_folder):
    records = open_dataset(coco_folder).splits["train"].records
    stream = Loader(Samples(records, Sizing(32)), AUGMENT, 4, 0).batches()
    parts = [batch.images.pixels[1:] for batch in islice(stream, 0, 30, 3)]
    assert_trees_close(parts, [batch.images.pixels[1:] for batch in batches(records, 30)[::3]])


def test_augmentation_is_switched_off_for_the_last_steps():
    records, augment = blank_records(((32, 32), [0])), [data.Until(data.MixUp(1), progress=0.75)]
    stream = batches(records, 8, augment=augment, progress_at=lambda step: step / 8)
    assert [batch.targets.valid.sum() for batch in stream] == [8] * 6 + [4] * 2


def test_boxes_that_a_function_adds_are_kept():
    def crowd(sample, rng):
        return Sample(sample.image, sample.boxes.repeat(20, axis=0), sample.labels.repeat(20))

    (batch,) = batches(blank_records(((32, 32), [0])), 1, augment=[crowd])
    assert batch.targets.valid.sum(1).tolist() == [20] * 4
    shared = Loader(Samples(blank_records(((32, 32), [0])), Sizing(32)), [crowd], 4, 0)
    with pytest.raises(UserError, match="most_objects"):
        next(shared.batches(0, 0, 2))
    crowd.most_objects = lambda before: 20 * before
    assert next(shared.batches(0, 0, 2)).targets.valid.sum(1).tolist() == [20] * 2


def test_images_of_rare_classes_are_repeated():
    labels = [[0]] * 36 + [[0, 1], [], [2], [2, 2]]
    records = blank_records(*(((8, 8), own) for own in labels))
    expected = [1] * 36 + [4, 1, 8**0.5, 8**0.5]
    np.testing.assert_allclose(repeat_factors(records, 0.4), expected)
    seen = np.bincount(
        np.concatenate([b.indices for b in batches(records, 300, augment=(), repeat_threshold=0.4)])
    )
    np.testing.assert_allclose(seen / seen.sum() * sum(expected), expected, rtol=0.1)


@pytest.mark.parametrize(("cap", "decodings"), [(12 * 3 * 21 * 32, 12), (12 * 3 * 21 * 32 - 1, 24)])
def test_images_are_decoded_once_if_they_fit_the_cap(cap, decodings, coco_folder, monkeypatch):
    read, stored = [], Record.stored
    monkeypatch.setattr(Record, "stored", lambda record: read.append(record) or stored(record))
    samples = Samples(open_dataset(coco_folder).splits["train"].records, Sizing(32), cap)
    for index in [*range(12)] * 2:
        samples.scene(index).layers[0].pixels(1)
    assert len(read) == decodings


def test_slots_and_canvas_are_sized_from_the_data():
    records = blank_records(((20, 40), [0] * 150), ((40, 20), []))
    (batch,) = batches(records * 2, 1, augment=())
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
