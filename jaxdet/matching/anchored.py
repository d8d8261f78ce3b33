"""Assignment by how a query's anchor fits an object."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdet import ops
from jaxdet.config import part, require
from jaxdet.matching.dense import BACKGROUND, IGNORED, Assignment
from jaxdet.matching.predictions import Predictions
from jaxdet.ops.boxes import centre, sides
from jaxdet.structures import Targets

_FORCED = ("ties", "first", "none")
_TIE = 1 - 1e-6  # an IoU that XLA computes twice may differ in its last bits


@part
@dataclass(frozen=True)
class IouThresholds:
    """An anchor takes the object that it overlaps most, from an IoU of `positive`.

    It is background below `negative`, and ignored in between. So that no object goes without, its
    best anchors are `forced` to be positive: all "ties", each still for the object that it
    overlaps most, as in RetinaNet; the "first", for this object, as in SSD; or "none".
    """

    positive: float = 0.5
    negative: float = 0.4
    forced: str = "ties"

    def __post_init__(self) -> None:
        is_ordered = 0 <= self.negative <= self.positive <= 1 and self.positive > 0
        require(is_ordered, f"IoUs must rise from negative to positive within 0 to 1, not {self}.")
        require(self.forced in _FORCED, f"forced is one of {_FORCED}, not '{self.forced}'.")

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        """Takes one object at a time, so empty slots cost neither time nor memory."""
        assert predictions.anchors is not None
        coordinates, places = predictions.anchors.T, jnp.arange(len(predictions.anchors))
        usable = True if predictions.valid is None else predictions.valid
        boxes, real = jnp.asarray(targets.boxes), jnp.asarray(targets.valid)

        def meet(slot: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            best, target, claimant = state
            iou = jnp.where(usable & real[slot], ops.iou(coordinates.T, boxes[slot]), 0)
            claimed = (iou > 0) & (iou >= _TIE * iou.max())
            if self.forced == "first":
                claimed &= places == jnp.where(claimed, places, len(places)).min()
            target = jnp.where(iou > best, slot, target)
            return jnp.maximum(best, iou), target, jnp.where(claimed, slot, claimant)

        nobody = jnp.full(len(places), BACKGROUND)
        slots = jnp.where(real, jnp.arange(len(real)) + 1, 0).max(initial=0)
        start = jnp.zeros(len(places)), nobody, nobody
        best, target, claimant = jax.lax.fori_loop(0, slots, meet, start)
        rest = jnp.where(best < self.negative, BACKGROUND, IGNORED)
        chosen = jnp.where(best >= self.positive, target, jnp.where(best > 0, rest, BACKGROUND))
        if self.forced == "none":
            return chosen
        return jnp.where(claimant >= 0, target if self.forced == "ties" else claimant, chosen)


@part
@dataclass(frozen=True)
class BestInCell:
    """The first YOLO's rule. Of the cell that holds an object's centre, the best box takes it."""

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        return _best_of_cells(
            predictions, targets, ops.pairwise(ops.iou, targets.boxes, predictions.boxes)
        )


@part
@dataclass(frozen=True)
class BestShapeInCell:
    """YOLOv3's rule. Of the cells that hold an object's centre, the anchor most like it takes it.

    Other boxes are ignored if they overlap an object by more than `ignore`.
    """

    ignore: float = 0.5

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        assert predictions.anchors is not None
        shapes = (
            jnp.pad(sides(boxes), ((0, 0), (2, 0)))
            for boxes in (targets.boxes, predictions.anchors)
        )
        chosen = _best_of_cells(predictions, targets, ops.pairwise(ops.iou, *shapes))
        close = ops.pairwise(ops.iou, targets.boxes, predictions.boxes) > self.ignore
        return jnp.where((chosen < 0) & (close & targets.valid[:, None]).any(0), IGNORED, chosen)


def _best_of_cells(
    predictions: Predictions, targets: Targets, merit: Float[Array, "targets queries"]
) -> Assignment:
    """A contested query takes the object that it suits best."""
    holds = _holds_centre(predictions, targets)
    best = jnp.where(holds, merit, -1).argmax(1, keepdims=True)
    chosen = holds & (best == jnp.arange(merit.shape[1]))
    return jnp.where(chosen.any(0), jnp.where(chosen, merit, -1).argmax(0), BACKGROUND)


def _holds_centre(predictions: Predictions, targets: Targets) -> Bool[Array, "targets queries"]:
    assert predictions.anchors is not None and predictions.strides is not None
    points, middle, stride = centre(predictions.anchors), centre(targets.boxes), predictions.strides
    across, down = (
        middle[:, i, None] // stride[:, 0] == jnp.floor(points[:, i] / stride[:, 0] + 0.25)
        for i in (0, 1)
    )
    holds = across & down & targets.valid[:, None]
    return holds if predictions.valid is None else holds & predictions.valid
