import numpy as np
import pytest
from scipy import ndimage

from jaxdet.data import Category, Sizing
from jaxdet.errors import UserError
from jaxdet.evaluation import Prediction
from jaxdet.inference import Predictor, Tiling
from jaxdet.inference.seams import merge
from jaxdet.structures import Detections

CLASSES = (Category("a", 1), Category("b", 2))


class Blobs(Predictor):
    """Finds every bright patch that is at least 3 pixels each way, cut or not."""

    stages = cost = None

    def detect(self, rows):
        for pixels, *_ in rows:
            spans = ndimage.find_objects(ndimage.label(pixels[..., 0] > 127)[0])
            boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in spans]).reshape(-1, 4)
            valid = (boxes[:, 2:] - boxes[:, :2] >= 3).all(axis=1)
            scores = np.random.default_rng(int(boxes.sum())).uniform(0.6, 1, len(boxes))
            yield Detections(boxes, scores, np.zeros(len(boxes), int), valid)


@pytest.mark.parametrize("seed", range(6))
def test_every_object_is_found_once_and_whole(seed):
    """They run from specks that the whole image does not show to ones that span several tiles."""
    rng, pixels, boxes = np.random.default_rng(seed), np.zeros((700, 900, 3), np.uint8), []
    for longest in [300] * 2 + [90] * 12 + [12] * 150:
        left, top, width, height = rng.integers([0, 0, 4, 4], [890, 690, longest, longest])
        right, bottom = min(left + width, 900), min(top + height, 700)
        if not pixels[max(top - 20, 0) : bottom + 20, max(left - 20, 0) : right + 20].any():
            pixels[top:bottom, left:right] = 255
            boxes.append((left, top, right, bottom))
    finder = Blobs(CLASSES, Sizing(128), None)
    (found,), (untiled,) = finder.predict(pixels, tiling=Tiling(128)), finder.predict(pixels)
    gaps = abs(found.boxes[:, None] - np.array(boxes)).max(axis=-1)
    assert len(untiled) < len(boxes) / 2 and len(found) == len(boxes)
    assert gaps.min(axis=0).max() <= 7  # a pixel of the whole image's view
    assert (gaps.min(axis=0) == 0).mean() > 0.8


@pytest.mark.parametrize("size", [(100, 100), (100, 101), (40, 1000), (777, 333)])
def test_tiles_cover_the_image_and_overlap(size):
    tiles = Tiling(100, 0.2).tiles(*size)
    if size == (100, 100):
        assert not len(tiles)
        return
    assert len(np.unique(tiles[:, 2:] - tiles[:, :2], axis=0)) == 1
    assert (*tiles.min(axis=0)[:2], *tiles.max(axis=0)[2:]) == (0, 0, *size[::-1])
    assert all(np.diff(np.unique(starts)).max(initial=0) <= 80 for starts in tiles.T[:2])


def test_views_that_disagree_on_the_class_give_one_box_and_neighbours_stay_two():
    views = np.array([(0, 0, 160, 100), (0, 0, 100, 100), (60, 0, 160, 100)])
    shared, beside = np.array([70.0, 10, 90, 30]), np.array([74.0, 10, 94, 30])
    shift = np.array([60, 0, 60, 0])
    found = [
        Prediction(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), CLASSES),
        Prediction(np.array([shared, beside]), np.array([0.9, 0.6]), np.array([0, 0]), CLASSES),
        Prediction(
            np.array([shared, beside]) - shift, np.array([0.8, 0.7]), np.array([1, 0]), CLASSES
        ),
    ]
    merged = merge(found, views)
    assert merged.scores.tolist() == [0.9, 0.6] and merged.boxes.tolist() == [[*shared], [*beside]]


def test_too_many_tiles_are_refused():
    with pytest.raises(UserError, match="Choose larger tiles"):
        Tiling(16).tiles(10_000, 10_000)
