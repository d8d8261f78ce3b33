"""Masks and proposals, from files to batches."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from pycocotools import mask as oracle

from jaxdet import data
from jaxdet.data import Sizing, open_dataset, write_coco
from jaxdet.data.loader import Loader
from jaxdet.data.masks import encoded, pasted
from jaxdet.data.record import have_masks
from jaxdet.data.samples import Samples
from jaxdet.errors import UserError
from jaxdet.structures import Needs
from tests.helpers import coco_document, write_image, write_json

pytestmark = pytest.mark.filterwarnings("ignore:__array__")  # from within pycocotools

TRIANGLE = [4.0, 2.0, 30.0, 2.0, 4.0, 18.0]
DRAWN = oracle.decode(oracle.frPyObjects([TRIANGLE], 20, 40))[..., 0]


def coco_with(folder, *segmentations):
    objects = [(0, 7, [4, 2, 26, 16], {"segmentation": each}) for each in segmentations]
    write_image(folder / "0.png")
    return open_dataset(write_json(folder / "train.json", coco_document(objects)))


def run_lengths(pixels):
    changes = np.flatnonzero(np.diff(pixels.T.ravel(), prepend=0, append=2))
    return np.diff(changes, prepend=0).tolist()


def test_every_spelling_of_a_mask_gives_pycocotools_pixels_and_survives_conversion(tmp_path):
    plain = {"size": [20, 40], "counts": run_lengths(DRAWN)}
    spellings = [TRIANGLE], TRIANGLE, [TRIANGLE, [1, 1, 2, 2]], plain, encoded(DRAWN > 0)
    dataset = coco_with(tmp_path / "in", *spellings, [], None)
    write_coco(dataset, tmp_path / "out")
    for each in (dataset, open_dataset(tmp_path / "out")):
        *masks, empty, absent = each.split().records[0].masks()
        assert empty is absent is None
        assert all((oracle.decode(mask) == DRAWN).all() for mask in masks)


def test_a_yolo_polygon_is_a_mask_and_a_box_is_none(tmp_path):
    write_image(tmp_path / "images/train/0.png")
    (tmp_path / "labels/train").mkdir(parents=True)
    (tmp_path / "labels/train/0.txt").write_text("0 .1 .1 .75 .1 .1 .9\n0 .5 .5 .2 .2\n")
    (tmp_path / "data.yaml").write_text("train: images/train\nnames: [a]")
    (record,) = open_dataset(tmp_path).split().records
    assert (oracle.decode(record.masks()[0]) == DRAWN).all() and record.masks()[1] is None
    grid, blank = record.mask_grids()
    assert (pasted(grid / 255, record.boxes[0], record.size) == DRAWN).all() and not blank.any()


@pytest.mark.parametrize(
    "faulty",
    [
        [[1, 2, 3, 4, 5, 6, 7]],
        [[0, 0, 1e12, 0, 0, 1e12]],
        "polygon",
        {"size": [40, 20], "counts": [800]},
        {"size": [20, 40], "counts": [5, 5]},
        {"size": [20, 40], "counts": "not run lengths"},
        {"size": [20, 40], "counts": None},
    ],
)
def test_a_faulty_mask_stops_only_those_who_need_it(faulty, tmp_path):
    records = coco_with(tmp_path, faulty).split().records
    assert Samples(records, Sizing(40)).row(0)[1].masks is None
    with pytest.raises(UserError, match=r"0\.png has a faulty segmentation"):
        Samples(records, Sizing(40), needs=Needs(masks=True)).row(0)


@pytest.fixture(scope="module")
def samples():
    """Each image is white on its objects' masks, and its boxes are its proposals."""

    def whitened(record):
        union = sum((oracle.decode(mask) for mask in record.masks()), np.zeros(record.size))
        return replace(record, source=lambda: Image.fromarray(np.uint8(255 * union)))

    records = open_dataset("shapes").with_proposals(lambda r: r.boxes).split().spread(16).records
    assert have_masks(records)
    return Samples(list(map(whitened, records)), Sizing(192), needs=Needs(True, 40))


def first_batch(samples, *augment):
    return next(Loader(samples, augment, 8, seed=0).batches())[:2]


def blurred(sample, rng):
    return sample._replace(image=sample.image.filter(ImageFilter.GaussianBlur(0.5)))


@pytest.mark.parametrize(
    "augment",
    [
        (data.RandomFlip(), data.LargeScaleJitter(0.7, 2), blurred, data.RandomFlip()),
        (data.RandomFlip(), data.Mosaic(least_visible=0), data.ZoomOut(1.5)),
        (data.CopyPaste(most_hidden=0.9, least_visible=0, probability=1), data.RandomCrop()),
    ],
)
def test_masks_and_proposals_stay_on_their_objects(samples, augment):
    images, targets = first_batch(samples, *augment)
    wrong = total = 0
    for pixels, proposals, *own in zip(images.pixels, images.proposals, *targets, strict=True):
        boxes, _, _, grids = (column[own[2]] for column in own)
        each = (pasted(g / 255, box, pixels.shape[:2]) for g, box in zip(grids, boxes, strict=True))
        masks = sum(each, np.zeros(pixels.shape[:2]))
        wrong += ((masks > 0) & (pixels[..., 0] < 60) | (masks == 0) & (pixels[..., 0] > 200)).sum()
        total += masks.sum()
        assert all((abs(proposals - box).max(1) < 1e-3).any() for box in boxes)
    assert wrong < 0.005 * total


def test_a_users_transform_cannot_leave_masks_or_proposals_behind(samples):
    def mirror(sample, rng):
        boxes = sample.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (192, 0, 192, 0)
        return sample._replace(image=ImageOps.mirror(sample.image), boxes=boxes)

    def mirror_all(sample, rng):
        return mirror(sample, rng)._replace(masks=sample.masks[:, :, ::-1])

    with pytest.raises(UserError, match="mirror changed the boxes, and not the sample's `masks`"):
        first_batch(samples, mirror)
    with pytest.raises(UserError, match="proposals cannot follow"):
        first_batch(samples, mirror_all)
    masked = Samples(samples.records, samples.sizing, needs=Needs(masks=True))
    own, built_in = (first_batch(masked, t)[1] for t in (mirror_all, data.RandomFlip(1)))
    np.testing.assert_array_equal(own.masks, built_in.masks)


def test_proposals_are_read_and_written_with_coco_files(tmp_path):
    dataset = coco_with(tmp_path / "in", None)
    with pytest.raises(UserError, match=r"there are none for 0\.png"):
        Samples(dataset.split().records, Sizing(80), needs=Needs(proposals=2))
    with pytest.raises(UserError, match="rows of 4 finite numbers"):
        dataset.with_proposals(lambda record: [1, 2, 3])
    write_coco(dataset.with_proposals(lambda record: [(1, 2, 5, 9)]), tmp_path / "out")
    records = open_dataset(tmp_path / "out").split().records
    images, _ = Samples(records, Sizing(80), needs=Needs(proposals=2)).row(0)
    assert images.proposals.tolist() == [[2, 4, 10, 18], [0, 0, 0, 0]]
