"""The heads of the first YOLO, of YOLOv3, and of YOLOv8 to YOLOv10."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxdet import losses
from jaxdet.config import part, require, require_positive
from jaxdet.layers.blocks import conv_bn
from jaxdet.layers.convolution import Conv
from jaxdet.layers.features import FeatureMap
from jaxdet.losses import DenseLoss, DualLoss, TaskAlignedLoss
from jaxdet.matching import Anchors, BestInCell, BestShapeInCell, ListedAnchors, Predictions
from jaxdet.models.decoding import Decoder, Nms, TopK
from jaxdet.models.dense import Criterion
from jaxdet.models.heads import NEAR_ZERO, RARE, Locations
from jaxdet.models.priors import Priors
from jaxdet.ops.boxes import sides as sides_of
from jaxdet.precision import exact

Raw = Float[Array, "batch queries outputs"]

_BIN_DECAY = 0.4  # which starts each side two strides away


class YoloHead(nn.Module, ABC):
    if TYPE_CHECKING:  # each head declares these among its own fields

        @property
        def criterion(self) -> Criterion: ...

        @property
        def decode(self) -> Decoder: ...

    @abstractmethod
    def __call__(self, levels: list[FeatureMap], classes: int, width: int) -> Predictions:
        """As [layers, batch, queries]. Detection reads the last layer."""


class Branch(nn.Module):
    """`depth` convolutions, then an output of each name for each of a cell's `queries`.

    An output is given as the values that it starts from.
    """

    width: int
    depth: int
    queries: int = 1

    @nn.compact
    def __call__(self, x: FeatureMap, **outputs: ArrayLike) -> list[Raw]:
        for index in range(self.depth):
            x = conv_bn(self.width, 3, 1, nn.silu, f"conv{index}")(x)

        def output(name: str, initial: ArrayLike) -> Raw:
            biases = np.tile(initial, self.queries)
            values = Conv(len(biases), 1, 1, NEAR_ZERO, biases, name=name)(x).values
            return values.reshape(len(values), -1, np.size(initial))

        with exact():
            return [output(name, initial) for name, initial in outputs.items()]


@part
class DecoupledHead(YoloHead):
    """Classes and boxes have their own branches. A side is the mean of `bins` distances."""

    depth: int = 2
    bins: int = 16
    criterion: TaskAlignedLoss = TaskAlignedLoss()
    decode: Decoder = Nms(0.7)

    def __post_init__(self) -> None:
        require(self.depth >= 0, f"head.depth must not be negative, and is {self.depth}.")
        require(self.bins > 1, f"head.bins must be 2 or more, not {self.bins}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, levels: list[FeatureMap], classes: int, width: int) -> Predictions:
        return self.predict(levels, classes, width, "").layer(None)

    @nn.nowrap
    def predict(
        self, levels: list[FeatureMap], classes: int, width: int, prefix: str
    ) -> Predictions:
        def branches(name: str, width: int, **output: ArrayLike) -> Raw:
            each = [
                Branch(width, self.depth, name=f"{prefix}{name}{index}")(x, **output)[0]
                for index, x in enumerate(levels)
            ]
            return jnp.concatenate(each, axis=1)

        bins = np.arange(self.bins)
        logits = branches("class", width, classifier=np.full(classes, RARE))
        sides = branches("box", min(width, 4 * self.bins), sides=np.tile(-_BIN_DECAY * bins, 4))
        sides = sides.reshape(*sides.shape[:2], 4, self.bins)
        distances = (jax.nn.softmax(sides) * bins).sum(-1)
        return Locations.of(levels).predictions(distances, logits)._replace(sides=sides)


@part
class DualHead(DecoupledHead):
    """YOLOv10's. The first of two heads trains the features. The second detects, without NMS."""

    criterion: TaskAlignedLoss = DualLoss()
    decode: Decoder = TopK()

    @nn.compact
    def __call__(self, levels: list[FeatureMap], classes: int, width: int) -> Predictions:
        many = self.predict(levels, classes, width, "")
        fixed = [x.map(jax.lax.stop_gradient) for x in levels]
        one = self.predict(fixed, classes, width, "single_")
        return jax.tree.map(lambda *both: jnp.stack(both), many, one)


@part
class AnchorHead(YoloHead):
    """YOLOv3's. Each anchor gives a centre within its cell, a size, objectness and classes."""

    anchors: Anchors = ListedAnchors()
    criterion: DenseLoss = DenseLoss(
        BestShapeInCell(), (losses.BinaryClassLoss(), losses.ObjectnessLoss(), losses.LogSizeLoss())
    )
    decode: Decoder = Nms(0.45)

    @nn.compact
    def __call__(self, levels: list[FeatureMap], classes: int, width: int) -> Predictions:
        priors = Priors.of(levels, self.anchors)
        each = [
            Branch(2 * width, 1, count, name=f"level{index}")(x, **_early_outputs(classes))
            for index, (x, count) in enumerate(zip(levels, priors.counts, strict=True))
        ]
        raw, logits = (jnp.concatenate(own, axis=1) for own in zip(*each, strict=True))
        return _within_cells(priors, raw, logits, self.anchors.within_cell)


@part
class GridHead(YoloHead):
    """The first YOLO's. Each cell of one `level` gives `boxes` boxes, which share its classes.

    A convolution takes the place of the dense layers, so that any image size serves.
    """

    boxes: int = 2
    level: int = -1
    criterion: DenseLoss = DenseLoss(
        BestInCell(),
        (losses.SquaredClassLoss(), losses.SquaredConfidenceLoss(), losses.RootSizeLoss()),
    )
    decode: Decoder = Nms(0.45)

    def __post_init__(self) -> None:
        require_positive(self, "boxes")
        super().__post_init__()

    @nn.compact
    def __call__(self, levels: list[FeatureMap], classes: int, width: int) -> Predictions:
        message = f"head.level is {self.level}, but the neck gives {len(levels)} levels."
        require(-len(levels) <= self.level < len(levels), message)
        x = levels[self.level]
        raw, logits = Branch(2 * width, 1, name="grid")(x, **_early_outputs(classes, self.boxes))
        starts = ListedAnchors(((2.0 * x.stride,) * 2,) * self.boxes)
        raw, logits = raw.reshape(len(raw), -1, 5), logits.repeat(self.boxes, axis=1)
        return _within_cells(Priors.of([x], starts), raw, logits, starts.within_cell)


def _early_outputs(classes: int, boxes: int = 1) -> dict[str, ArrayLike]:
    return {"box": np.tile([0, 0, 0, 0, RARE], boxes), "classifier": np.zeros(classes)}


def _within_cells(priors: Priors, raw: Raw, logits: Raw, within_cell: float) -> Predictions:
    """`raw` holds the logits of a centre within its cell, the log growth, and objectness."""
    shift = (jax.nn.sigmoid(raw[..., :2]) - within_cell) * priors.strides
    deltas = jnp.concatenate([shift / sides_of(priors.boxes), raw[..., 2:4]], axis=-1)
    return priors.predictions(deltas, logits)._replace(quality=raw[..., 4:]).layer(None)
