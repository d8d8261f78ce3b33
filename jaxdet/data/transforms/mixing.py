"""Transforms that bring in other training images, as they are after the earlier transforms."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from jaxdet.config import part, require, require_positive
from jaxdet.data.boxes import areas, shared_areas
from jaxdet.data.transforms.pipeline import BuiltIn, Context, Rng, require_shares
from jaxdet.data.transforms.scene import Scene

_MIXUP_BETA = 32.0


@part
@dataclass(frozen=True)
class Mosaic(BuiltIn):
    """Four images meet at a random point of the canvas, each scaled by `smallest` to 1."""

    smallest: float = 0.5
    least_visible: float = 0.1
    probability: float = 1.0
    name = "mosaic"

    def __post_init__(self) -> None:
        require(0 < self.smallest <= 1, f"mosaic.smallest must be in (0, 1], not {self.smallest}.")
        require_shares(self, "least_visible", "probability")

    def most_objects(self, before: int) -> int:
        return 4 * before

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        if rng.random() >= self.probability:
            return scene
        y, x = (round(side * rng.uniform(0.25, 0.75)) for side in context.canvas)
        tiles = [context.another(rng) for _ in range(3)]
        tiles.insert(rng.integers(4), scene)
        mosaic = scene.blank(context.canvas)
        for tile, (above, before) in zip(tiles, product((1, 0), repeat=2), strict=True):
            tile = tile.scaled(rng.uniform(self.smallest, 1))
            left, top = x - before * tile.size[1], y - above * tile.size[0]
            mosaic = mosaic.under(tile.placed(left, top, mosaic.size, self.least_visible))
        return mosaic


@part
@dataclass(frozen=True)
class MixUp(BuiltIn):
    """Blends in another image at about half strength, with all its objects."""

    probability: float = 0.5
    name = "mixup"

    def __post_init__(self) -> None:
        require_shares(self, "probability")

    def most_objects(self, before: int) -> int:
        return 2 * before

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        if rng.random() >= self.probability:
            return scene
        other, share = context.another(rng), rng.beta(_MIXUP_BETA, _MIXUP_BETA)
        faint = tuple(layer._replace(opacity=layer.opacity * share) for layer in other.layers)
        height, width = map(max, scene.size, other.size, strict=True)
        return scene.placed(0, 0, (height, width)).under(other._replace(layers=faint))


@part
@dataclass(frozen=True)
class CopyPaste(BuiltIn):
    """Pastes up to `count` objects of another image at random places, each as its box's rectangle.

    No object loses more than `most_hidden` of its box. Neighbours that a rectangle carries along
    stay labelled if at least `least_visible` of them is in it.
    """

    count: int = 4
    most_hidden: float = 0.3
    least_visible: float = 0.3
    probability: float = 0.5
    name = "copy_paste"

    def __post_init__(self) -> None:
        require_positive(self, "count")
        require_shares(self, "most_hidden", "least_visible", "probability")

    def most_objects(self, before: int) -> int:
        return 2 * before

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        if rng.random() >= self.probability:
            return scene
        donor = context.another(rng)
        allowance, room = self.most_hidden * areas(scene.boxes), len(donor.boxes)
        for x1, y1, x2, y2 in rng.permutation(donor.boxes)[: self.count].tolist():
            window = math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2)
            patch = donor.cropped(*window, self.least_visible)
            spare = np.subtract(scene.size, patch.size)
            if spare.min() < 0 or len(patch.boxes) > room:
                continue
            top, left = rng.integers(spare + 1).tolist()
            covered = np.array([left, top, left + patch.size[1], top + patch.size[0]])
            left_over = allowance - shared_areas(scene.boxes, covered)
            if (left_over >= 0).all():
                scene, room = (
                    scene.under(patch.placed(left, top, scene.size)),
                    room - len(patch.boxes),
                )
                allowance = np.concatenate([left_over, self.most_hidden * areas(patch.boxes)])
        return scene
