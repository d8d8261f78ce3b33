from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from jaxdet import config, data, recipes
from jaxdet.data import Sample, Sizing, open_dataset
from jaxdet.data.images import reduced_by
from jaxdet.data.samples import Samples
from jaxdet.data.transforms.pipeline import Context, apply_all, most_objects, painted
from jaxdet.data.transforms.scene import Scene
from jaxdet.errors import UserError

SIZING, CANVAS = Sizing(160), (160, 160)


def random_scene(rng):
    """On black, up to three boxes in separate thirds, each filling the channel of its label."""
    height, width = rng.integers(60, 400, 2).tolist()
    pixels, boxes, labels = np.zeros((height, width, 3), np.uint8), [], []
    for third, label in enumerate(rng.permutation(3)[: rng.integers(4)]):
        left, top = width * third // 3 + rng.integers(width // 12), rng.integers(height // 2)
        right, bottom = left + width // 5, top + rng.integers(height // 5, height // 2)
        pixels[top:bottom, left:right, label] = 255
        boxes, labels = [*boxes, (left, top, right, bottom)], [*labels, label]
    scene = Scene.of(
        partial(reduced_by, pixels),
        (height, width),
        np.reshape(boxes, (-1, 4)),
        np.array(labels, int),
    )
    return scene.resized(SIZING.resized(scene.size))


def augmented(transforms, seed):
    rng = np.random.default_rng(seed)
    return painted(
        apply_all(transforms, random_scene(rng), rng, Context(SIZING, CANVAS, 0, random_scene))
    )


def covered(sample, margin):
    """For each label, the pixels whose centre is within `margin` of one of its boxes."""
    y, x = np.indices(sample.size) + 0.5
    mask = np.zeros((*sample.size, 3), bool)
    for (x1, y1, x2, y2), label in zip(sample.boxes, sample.labels, strict=True):
        mask[..., label] |= (
            (x > x1 - margin) & (x < x2 + margin) & (y > y1 - margin) & (y < y2 + margin)
        )
    return mask


def upside_down(sample, rng):
    boxes = sample.boxes[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, sample.size[0]) * 2
    return Sample(sample.image.transpose(Image.Transpose.FLIP_TOP_BOTTOM), boxes, sample.labels)


WHOLE_MOSAIC = data.Mosaic(least_visible=0)
EXACT = [
    [data.RandomFlip(1)],
    [data.RandomCrop(0.5, 1)],
    [data.RandomResize(0.3)],
    [data.DetrMultiScale()],
    [data.LargeScaleJitter()],
    [data.ZoomOut(probability=1)],
    [data.ColorJitter(0.1, 0.1, 0.1)],
    [WHOLE_MOSAIC],
    [data.RandomFlip(), upside_down, data.Until([WHOLE_MOSAIC, upside_down]), data.RandomFlip()],
    [data.OneOf([data.ZoomOut(), WHOLE_MOSAIC]), data.Sometimes(data.LargeScaleJitter(0.5, 1.5))],
]


def names(transforms):
    return "+".join(map(config.name_of, transforms))


@pytest.mark.parametrize("transforms", EXACT, ids=names)
def test_boxes_are_filled_by_their_objects_and_no_object_lacks_a_box(transforms):
    for seed in range(40):
        sample = augmented(transforms, seed)
        pixels = np.asarray(sample.image)
        assert (pixels[covered(sample, -1.5)] > 128).all()
        assert not (pixels[~covered(sample, 1)] > 190).any()
        assert len(sample.boxes) <= most_objects(transforms, 3)


def test_a_box_stays_on_its_object_to_a_fraction_of_a_pixel(tmp_path):
    """From a JPEG of odd size, which is reduced as it is decoded."""
    pixels = np.zeros((601, 899), np.uint8)
    pixels[250:360, 400:510] = 255
    Image.fromarray(pixels).save(tmp_path / "a.jpg", quality=100)
    records = open_dataset([(tmp_path / "a.jpg", [[400, 250, 510, 360]])]).split().records
    transforms = [data.RandomCrop(0.8, 1), data.RandomFlip(), data.RandomResize(0.3)]
    for seed in range(30):
        scene = Samples(records, Sizing(300), cache_bytes=seed % 2 * 10**6).scene(0)
        context = Context(SIZING, CANVAS, 0, None)
        image, (box,), _ = painted(
            apply_all(transforms, scene, np.random.default_rng(seed), context)
        )
        mass = np.asarray(image)[..., 0] / 255
        centre = [(mass * (axis + 0.5)).sum() / mass.sum() for axis in np.indices(mass.shape)[::-1]]
        np.testing.assert_allclose(centre, (box[:2] + box[2:]) / 2, atol=0.1)
        assert mass.sum() == pytest.approx((box[2:] - box[:2]).prod(), rel=0.02)


def test_iou_crop_keeps_objects_by_their_centres():
    changed = 0
    for seed in range(60):
        before, after = augmented([], seed), augmented([data.IouCrop(probability=1)], seed)
        assert (np.asarray(after.image)[covered(after, -3)] > 128).all()
        assert bool(len(after.boxes)) == bool(len(before.boxes))
        changed += not np.array_equal(before.boxes, after.boxes)
    assert changed > 10


def test_mixup_shows_both_images_objects():
    for seed in range(40):
        sample = augmented([data.MixUp(1)], seed)
        pixels = np.asarray(sample.image)
        assert (pixels[covered(sample, -1.5)] > 60).all()
        assert (pixels[~covered(sample, 2)] < 140).all()


def test_pasted_objects_are_labelled_and_hide_little():
    pasted, transforms = 0, [data.CopyPaste(probability=1)]
    for seed in range(60):
        before, after = augmented([], seed), augmented(transforms, seed)
        lit = np.asarray(after.image) > 128
        assert not lit[~covered(after, 1)].any()
        for box, label in zip(after.boxes.round().astype(int), after.labels, strict=True):
            assert lit[box[1] : box[3], box[0] : box[2], label].mean() > 0.6
        np.testing.assert_array_equal(after.boxes[: len(before.boxes)], before.boxes)
        assert len(after.boxes) <= most_objects(transforms, 3)
        pasted += len(after.boxes) - len(before.boxes)
    assert pasted > 30


def noise(height, width):
    pixels = np.random.default_rng(0).integers(60, 180, (height, width, 3), dtype=np.uint8)
    return Sample(Image.fromarray(pixels), np.zeros((0, 4)), np.zeros(0, int))


@pytest.mark.parametrize(
    ("place", "enhancer"), [(0, ImageEnhance.Brightness), (2, ImageEnhance.Color)]
)
def test_colour_agrees_with_pillow(place, enhancer):
    sample, limits = noise(8, 8), 0.4 * np.eye(4)[place]
    found = data.ColorJitter(*limits)(sample, np.random.default_rng(1)).image
    factor = 1 + 0.4 * np.random.default_rng(1).uniform(-1, 1, 4)[place]
    np.testing.assert_allclose(
        np.asarray(found, int), enhancer(sample.image).enhance(factor), atol=1.5
    )


@pytest.mark.parametrize("side", [70, 110, 150, 200, 320])
def test_training_resamples_as_smoothly_as_evaluation(side):
    image = noise(256, 256).image
    scene = Scene.of(
        partial(reduced_by, np.asarray(image)), (256, 256), np.zeros((0, 4)), np.zeros(0)
    )
    ours, pillows = (
        np.asarray(i, float)
        for i in (painted(scene.resized((side, side))).image, Sizing(side)(image))
    )
    assert ours.std() == pytest.approx(pillows.std(), rel=0.15)
    assert np.corrcoef(ours.ravel(), pillows.ravel())[0, 1] > 0.8  # on noise, the hardest case


def test_detrs_scales():
    scene = Scene((800, 1066), (), np.zeros((0, 4)), np.zeros(0))
    context = Context(Sizing(1333, 800), (1344, 1344), 0, None)
    sizes = {
        probability: {
            data.DetrMultiScale(probability).apply(scene, np.random.default_rng(seed), context).size
            for seed in range(200)
        }
        for probability in (0, 1)
    }
    assert {min(size) for size in sizes[0]} == set(range(480, 801, 32))
    assert all(
        0.63 < height / width < 1.57 and max(height, width) <= 1333 for height, width in sizes[1]
    )


def test_transforms_are_set_from_the_command_line_and_stored():
    words = [
        "augment=Until,ColorJitter",
        "augment.until.transforms=Mosaic,MixUp",
        "augment.color.hue=0",
    ]
    augment = recipes.quickstart().override(config.parse_overrides(words)).augment
    assert augment == (data.Until([data.Mosaic(), data.MixUp()]), data.ColorJitter(hue=0))
    assert config.rebuild(config.describe(augment)) == augment


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda sample, rng: sample.image, "must give a Sample"),
        (lambda sample, rng: sample._replace(labels=np.arange(9)), "one label for each box"),
        (lambda sample, rng: data.Mosaic()(sample, rng), "Mosaic needs other images"),
    ],
)
def test_a_faulty_function_is_named(transform, message):
    with pytest.raises(UserError, match=message):
        augmented([transform], 0)
