"""Today's YOLO loss, in which one measure of merit both chooses the positives and weighs them."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxdet import ops
from jaxdet.config import name_of, part, require, scalar
from jaxdet.losses import scoring
from jaxdet.losses.terms import present
from jaxdet.matching import Predictions, TaskAligned
from jaxdet.ops.boxes import centre
from jaxdet.structures import Losses, Targets, Term


@part
@dataclass(frozen=True)
class TaskAlignedLoss:
    """A positive's class target is its merit, scaled so that its object's best has the best IoU.

    The same number weighs its two box terms, and their sum divides all three.
    """

    assigner: TaskAligned = TaskAligned(count=10, beta=6.0, centring=0.0, fitting=0.0)
    class_weight: float = scalar(0.5)
    overlap_weight: float = scalar(7.5)
    distribution_weight: float = scalar(1.5)
    measure: ops.BoxMeasure = ops.ciou

    def __call__(
        self, layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]
    ) -> Losses:
        targets, fixed = scoring.without_junk(targets), jax.lax.stop_gradient(layers)
        assignment = scoring.each_image(self.assigner)(fixed, targets)
        assigned = scoring.assigned_targets(assignment, targets)
        of_image = partial(self._strength, slots=targets.valid.shape[-1])
        strength = jax.vmap(jax.vmap(of_image))(fixed, assigned, assignment)
        wanted = strength[..., None] * jax.nn.one_hot(assigned.labels, layers.logits.shape[-1])
        entropy = optax.sigmoid_binary_cross_entropy(layers.logits, wanted).sum(-1)
        overlap = 1 - self.measure(layers.boxes, assigned.boxes)
        weighted = {
            "class": (entropy * present(layers), self.class_weight),
            name_of(self.measure): (strength * overlap, self.overlap_weight),
            "distribution": (strength * _side_entropy(layers, assigned), self.distribution_weight),
        }
        terms = {name: Term(x.sum(), strength.sum(), w) for name, (x, w) in weighted.items()}
        return scoring.reported(terms, layers, targets, assignment)

    def _strength(
        self, found: Predictions, assigned: Targets, assignment: Int[Array, " queries"], slots: int
    ) -> Float[Array, " queries"]:
        iou = ops.iou(found.boxes, assigned.boxes)
        score = jnp.take_along_axis(found.probabilities, assigned.labels[:, None], 1)[:, 0]
        merit = self.assigner.log_merit(score, iou)
        best_merit, best_iou = (
            jax.ops.segment_max(x, assignment, slots)[assignment] for x in (merit, iou)
        )
        return jnp.where(assigned.valid, jnp.exp(merit - best_merit) * best_iou, 0)


@part
@dataclass(frozen=True)
class DualLoss(TaskAlignedLoss):
    """YOLOv10's consistent dual assignment, for two heads stacked as layers.

    The second learns each object at its one best location, by the merit that the first uses.
    """

    def __call__(
        self, layers: Predictions, targets: Targets, sizes: Int[Array, "batch 2"]
    ) -> Losses:
        require(len(layers.boxes) == 2, "DualLoss trains the two heads of a DualHead.")
        single = replace(self, assigner=replace(self.assigner, count=1))
        many, one = (
            TaskAlignedLoss.__call__(criterion, layers.layer(slice(i, i + 1)), targets, sizes)
            for i, criterion in enumerate((self, single))
        )
        return many.including("single", one)


def _side_entropy(layers: Predictions, assigned: Targets) -> Float[Array, "layers batch queries"]:
    """The distribution focal loss: the two bins around each side's distance share its mass."""
    assert layers.sides is not None and layers.anchors is not None and layers.strides is not None
    bins = layers.sides.shape[-1]
    distances = jnp.stack(ops.side_distances(centre(layers.anchors), assigned.boxes), -1)
    places = (distances / layers.strides).clip(0, bins - 1)
    wanted = (1 - abs(places[..., None] - jnp.arange(bins))).clip(min=0)
    return optax.softmax_cross_entropy(layers.sides, wanted).mean(-1)
