import io
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxdet
from jaxdet.data import Category, Sizing, open_dataset
from jaxdet.data.loader import Loader
from jaxdet.data.samples import Samples
from jaxdet.detector import Detector
from jaxdet.errors import UnreadableImagesError, UserError
from jaxdet.hosts import Hosts
from jaxdet.inference import model as running
from jaxdet.inference.model import ModelPredictor
from jaxdet.structures import Detections
from jaxdet.training import validation
from tests.helpers import coco_document, write_json


class BrightSpot(Detector):
    """Finds the box around the bright pixels, so the right answer is known."""

    def loss(self, images, targets, train):
        raise AssertionError("never trained")

    def detect(self, images):
        bright = images.pixels[..., 0] > 127
        columns, rows = bright.any(1), bright.any(2)
        left, top = columns.argmax(1), rows.argmax(1)
        boxes = jnp.stack([left, top, left + columns.sum(1), top + rows.sum(1)], -1)[:, None]
        ones = jnp.ones((len(boxes), 1))
        return Detections(
            boxes.astype(float), ones, 0 * ones.astype(int), bright.any((1, 2))[:, None]
        )


def spot(height, width, box):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    return pixels


@pytest.fixture(scope="module")
def finder():
    return ModelPredictor(BrightSpot(), {}, (Category("green", 7),), Sizing(96))


def test_boxes_return_to_the_original_image_in_order(finder, tmp_path):
    boxes = [(130, 10, 170, 30), (4, 120, 20, 180), (0, 0, 0, 0), (3, 2, 9, 5), (20, 40, 60, 60)]
    images = [
        spot(*size, box)
        for size, box in zip([(64, 192), (192, 64), (9, 9), (6, 12), (64, 192)], boxes, strict=True)
    ]
    Image.fromarray(images[0]).save(tmp_path / "wide.png")
    found = finder.predict([tmp_path, Image.fromarray(images[1]).convert("P"), *images[2:]])
    assert [len(prediction) for prediction in found] == [1, 1, 0, 1, 1]
    np.testing.assert_allclose(
        np.vstack([p.boxes for p in found]), np.delete(boxes, 2, 0), atol=0.1
    )


def test_each_image_is_scored_once(finder, tmp_path):
    boxes = [(index, 2, index + 10, 12) for index in range(21)]
    for index, box in enumerate(boxes):
        Image.fromarray(spot(20, 40, box)).save(tmp_path / f"{index}.png")
    objects = [(index, 7, [index, 2, 10, 10]) for index in range(21)]
    write_json(tmp_path / "val.json", coco_document(objects, images=21))
    scores = finder.evaluate(tmp_path)
    assert (scores.images, scores["AP75"]) == (21, pytest.approx(1))


def test_detections_depend_on_neither_batchmates_nor_devices(trained_run, use_devices):
    rng = np.random.default_rng(0)
    image, *others = (
        rng.integers(256, size=(*size, 3), dtype=np.uint8)
        for size in [(30, 50), (400, 90), (31, 50)]
    )
    together = jaxdet.load(trained_run).predict([*others, image], threshold=0)[-1]
    use_devices(1)
    (alone,) = jaxdet.load(trained_run).predict(image, threshold=0)
    assert len(alone) == 10 and alone.names == together.names
    np.testing.assert_allclose(alone.boxes, together.boxes, atol=1e-4)
    np.testing.assert_allclose(alone.scores, together.scores, atol=1e-6)


def test_every_path_feeds_the_model_the_same_pixels(trained_run, coco_folder, monkeypatch):
    from jaxdet import parallel

    class Seen(Exception):
        pass

    def spy(function, rows, *_):
        raise Seen(next(iter(rows))[0])

    monkeypatch.setattr(running, "map_rows", spy)
    monkeypatch.setattr(validation, "map_rows", spy)
    model, dataset = jaxdet.load(trained_run), open_dataset(coco_folder)
    record = dataset.split().records[0]
    samples = Samples([record], model.sizing)
    trained_on = next(Loader(samples, (), 1, 0).batches()).images
    for call in (
        lambda: model.predict(record.source),
        lambda: model.evaluate(dataset),
        lambda: validation.validate(
            None, samples, dataset.classes, parallel.Devices.all(), Hosts(), bool
        ),
    ):
        with pytest.raises(Seen) as seen:
            call()
        assert (seen.value.args[0].pixels == trained_on.pixels[0]).all()
        assert seen.value.args[0].sizes.tolist() == trained_on.sizes[0].tolist() == [21, 32]


@pytest.mark.parametrize(
    "image", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros(8, np.uint8), None]
)
def test_arrays_that_are_no_image_are_refused(finder, image):
    with pytest.raises(UserError, match="must be uint8 of shape"):
        finder.predict(image)


def test_a_bad_file_loses_no_other_result(finder, tmp_path):
    for name in "bd":
        Image.fromarray(spot(20, 40, (4, 2, 14, 12))).save(tmp_path / f"{name}.png")
    for name in "ace":
        (tmp_path / f"{name}.png").write_text("no image")
    with pytest.raises(UnreadableImagesError, match=r"a.png: unreadable") as stop:
        finder.predict([tmp_path, tmp_path / "missing.png"])
    found = stop.value.predictions
    assert [len(each) for each in found] == [0, 1, 0, 1, 0, 0]
    assert [bool(each.error) for each in found] == [True, False, True, False, True, True]


def test_a_stream_is_lazy_and_a_rare_shape_does_not_hold_it_up(finder):
    frame, taken = spot(64, 192, (0, 0, 0, 0)), itertools.count()

    def camera():
        yield spot(192, 64, (4, 120, 20, 180))
        for index in taken:
            frame[:] = spot(64, 192, (2 * (index % 50), 10, 170, 30))
            yield frame

    found = list(itertools.islice(finder.stream(camera()), 4))
    assert [each.boxes[0, 0] for each in found] == pytest.approx([4, 0, 2, 4], abs=0.1)
    assert next(taken) < 1500


def test_a_notebook_shows_pictures(finder):
    found = finder.predict([spot(400, 600, (50, 50, 300, 200))] * 2)
    one, sheet = (Image.open(io.BytesIO(each._repr_png_())) for each in (found[0], found))
    assert one.size == (600, 400) and sheet.width > 2 * sheet.height
    assert len(set(one.getpixel((50, 150)))) > 1  # the outline is coloured, and the image is not
