"""What the second stage says of each region: its class and box, and its mask."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxdet import ops
from jaxdet.config import part, require, require_positive, scalar
from jaxdet.layers.convolution import Conv
from jaxdet.layers.dense import Linear
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.skipping import where_needed
from jaxdet.losses import CrossEntropyLoss, DeltaLoss, DenseLoss, PerQuery
from jaxdet.losses.scoring import needs
from jaxdet.losses.terms import per_object
from jaxdet.matching import IouThresholds, Predictions
from jaxdet.models.heads import NEAR_ZERO, RARE
from jaxdet.models.priors import SSD_STDS
from jaxdet.models.rcnn.regions import Pooling, Regions, RoiAlign, taken
from jaxdet.ops.regions import Pooled
from jaxdet.precision import exact
from jaxdet.structures import Targets, Term

Masks = Float[Array, "batch regions side side"]

_NEARER_ZERO = nn.initializers.normal(0.001)
_HE = nn.initializers.variance_scaling(2, "fan_in", "normal")


@part
@dataclass(frozen=True)
class Stage:
    """Who learns what in one round of classifying and correcting, and the scale of its deltas."""

    criterion: DenseLoss
    stds: tuple[float, ...] = SSD_STDS
    name = "stage"


@part
def stage(iou: float = 0.5, precision: float = 1.0, beta: float = 0.0) -> Stage:
    """Regions are positive from this `iou`. Deltas count `precision` times the usual."""
    stds = tuple(std / precision for std in SSD_STDS)
    terms = CrossEntropyLoss(background_weight=1.0), PerQuery(DeltaLoss(beta=beta, stds=stds))
    return Stage(DenseLoss(IouThresholds(iou, iou, "none"), terms), stds)


@part
class BoxHead(nn.Module):
    """Dense layers, then class logits and one box, or with `per_class` one for each class."""

    hidden: tuple[int, ...] = (1024, 1024)
    per_class: bool = True

    @nn.compact
    def __call__(self, pooled: Pooled, regions: Regions, classes: int, stage: Stage) -> Predictions:
        x = jax.lax.collapse(pooled, 2)
        for index, width in enumerate(self.hidden):
            x = nn.relu(Linear(width, name=f"layer{index}")(x))
        has_background = needs(stage.criterion.losses, "background")
        boxes, name = (classes, "box_classifier") if self.per_class else (1, "box")
        with exact():
            prior = 0 if has_background else RARE
            logits = Linear(classes + has_background, NEAR_ZERO, prior, name="classifier")(x)
            deltas = Linear(4 * boxes, _NEARER_ZERO, name=name)(x).reshape(*x.shape[:2], boxes, 4)
        found = Predictions(
            regions.boxes,
            logits[..., :classes],
            logits[..., classes:] if has_background else None,
            regions.valid,
            regions.boxes,
            class_boxes=ops.decode_deltas(deltas, regions.boxes[:, :, None], stage.stds),
        )
        return found.for_classes(found.logits.argmax(-1))


class MaskNetwork(nn.Module):
    classes: int
    width: int
    depth: int

    @nn.compact
    def __call__(
        self, pooled: Float[Array, "regions size size channels"], labels: Int[Array, " regions"]
    ) -> Float[Array, "regions 2*size 2*size"]:
        count, size, _, _ = pooled.shape
        x = FeatureMap(pooled, jnp.full((count, 2), size), 1)
        for index in range(self.depth):
            x = Conv(self.width, 3, 1, _HE, name=f"conv{index}")(x).map(nn.relu)
        quarters = nn.relu(Linear(4 * self.width, _HE, name="enlarge")(x.values))
        quarters = quarters.reshape(count, size, size, 2, 2, self.width)
        with exact():
            logits = Linear(self.classes, _NEARER_ZERO, name="classifier")(quarters)
        own = jnp.take_along_axis(logits, labels.reshape(-1, 1, 1, 1, 1, 1), axis=-1)
        return own.swapaxes(2, 3).reshape(count, 2 * size, 2 * size)


@part
class MaskHead(nn.Module):
    """A mask for a region's class, at twice the pooling's size. Empty slots cost next to nothing.

    In training, the target is read `shift` pixels to the right and down. torchvision's is 0.5.
    """

    pooling: Pooling = RoiAlign(size=14)
    width: int = 256
    depth: int = 4
    weight: float = scalar(1.0)
    shift: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "width")
        require(self.depth >= 0, f"masks.depth must not be negative, and is {self.depth}.")
        super().__post_init__()

    @nn.compact
    def __call__(
        self,
        pyramid: ops.Pyramid,
        regions: Regions,
        labels: Int[Array, "batch regions"],
        classes: int,
    ) -> Masks:
        """Logits."""
        rows = regions.valid, self.pooling(pyramid, regions.boxes), labels
        network = MaskNetwork(classes, self.width, self.depth, name="network")
        logits = where_needed(network, *(jax.lax.collapse(x, 0, 2) for x in rows))
        return logits.reshape(*labels.shape, *logits.shape[1:])

    def loss(
        self,
        pyramid: ops.Pyramid,
        boxes: Float[Array, "batch regions 4"],
        assignment: Int[Array, "batch regions"],
        targets: Targets,
        classes: int,
    ) -> Term:
        """Binary cross-entropy, as a mean over the cells of all regions whose object has a mask."""
        require(targets.masks is not None, "This model learns masks, and its targets have none.")
        own = taken(targets, assignment)
        masks = jnp.asarray(own.masks) / 255
        own = own._replace(valid=(assignment >= 0) & masks.any((-2, -1)))
        logits = self(pyramid, Regions(boxes, own.valid), own.labels, classes)
        wanted = ops.crop_masks(masks, own.boxes, boxes + self.shift, logits.shape[-1])
        losses = optax.sigmoid_binary_cross_entropy(logits, wanted).mean((-2, -1))
        return Term(*per_object(losses, own), self.weight)
