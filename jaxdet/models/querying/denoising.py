"""Queries made of noisy objects, which learn to restore them and need no matching.

Each image has `count` slots, filled with as many whole groups of its objects as fit. Where the
objects outnumber the slots, a random choice of them is the one group.
"""

from abc import abstractmethod

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdet import ops
from jaxdet.config import part, require, require_positive, scalar
from jaxdet.layers.tokens import Tokens
from jaxdet.losses import SetLoss
from jaxdet.losses.scoring import without_junk
from jaxdet.matching import Predictions
from jaxdet.models.querying.extras import Extra, Sizes, TrainingQueries
from jaxdet.structures import Losses, Targets

_MARGIN = 1e-3  # of the image, which keeps a box's logits moderate

Boxes = Float[Array, "batch slots 4"]


class _Denoising(TrainingQueries):
    """`label_noise` is the chance of a random label. `groups` limits how many there are."""

    count: int = 100
    groups: int | None = None
    label_noise: float = scalar(0.0)
    box_noise: float = scalar(0.0)
    label = "denoising"

    def __post_init__(self) -> None:
        require_positive(self, "count", "groups")
        super().__post_init__()

    @abstractmethod
    def noisy(self, boxes: Boxes, key: PRNGKeyArray) -> list[Boxes]:
        """Centres and sizes: those that should find their objects, then any that should not."""

    @nn.compact
    def __call__(self, matching: Tokens, targets: Targets, sizes: Sizes, classes: int) -> Extra:
        require(matching.references is not None, "Denoising needs queries that refer to places.")
        assert matching.references is not None
        choosing, moving, flipping, drawing = jax.random.split(self.make_rng("dropout"), 4)
        own = without_junk(targets._replace(boxes=targets.boxes / ops.extent(sizes)))

        order = jnp.argsort(jax.random.uniform(choosing, own.valid.shape) + 2 * ~own.valid)
        objects = own.valid.sum(1, keepdims=True).clip(max=self.count)
        groups = (self.count // objects.clip(min=1)).clip(max=self.groups)
        group, place = jnp.divmod(jnp.arange(self.count), objects.clip(min=1))
        target, valid = jnp.take_along_axis(order, place, axis=1), (group < groups) & (objects > 0)

        kinds = self.noisy(jnp.take_along_axis(own.boxes, target[..., None], axis=1), moving)
        boxes = jnp.concatenate(kinds, axis=1).clip(_MARGIN, 1 - _MARGIN)
        labels, group, present = (
            jnp.tile(x, len(kinds))
            for x in (jnp.take_along_axis(own.labels, target, 1), group, valid)
        )
        flipped = jax.random.uniform(flipping, labels.shape) < self.label_noise
        labels = jnp.where(flipped, jax.random.randint(drawing, labels.shape, 0, classes), labels)
        embed = nn.Embed(
            classes,
            matching.content.shape[-1],
            name="classifier",
            embedding_init=nn.initializers.normal(1),
        )
        content, references = embed(labels), boxes[..., : matching.references.shape[-1]]

        def losses(criterion: SetLoss, layers: Predictions) -> Losses:
            background = jnp.full((len(sizes), labels.shape[1] - self.count), -1)
            assignment = jnp.hstack([jnp.where(valid, target, -1), background])
            # Every object counts once, however many groups its image has.
            return criterion.unmatched(layers, targets, sizes, assignment, 1 / groups[:, 0])

        tokens = Tokens(content, jnp.zeros_like(content), present, references)
        return Extra(tokens, group, True, losses)


@part
class Denoising(_Denoising):
    """DN-DETR: centres move by up to `box_noise` of half a side, and sides by that share."""

    groups: int | None = 5
    label_noise: float = scalar(0.2)
    box_noise: float = scalar(0.4)

    def noisy(self, boxes: Boxes, key: PRNGKeyArray) -> list[Boxes]:
        centred = ops.xyxy_to_cxcywh(boxes)
        reach = self.box_noise * jnp.tile(centred[..., 2:], 2) * jnp.array([0.5, 0.5, 1, 1])
        return [centred + reach * jax.random.uniform(key, boxes.shape, minval=-1)]


@part
class ContrastiveDenoising(_Denoising):
    """DINO: edges move by up to `box_noise` of half a side. A twin moved further is background."""

    label_noise: float = scalar(0.25)
    box_noise: float = scalar(1.0)

    def noisy(self, boxes: Boxes, key: PRNGKeyArray) -> list[Boxes]:
        reach = self.box_noise * jnp.tile(ops.xyxy_to_cxcywh(boxes)[..., 2:], 2) / 2
        near, far = jax.random.uniform(key, (2, *boxes.shape), minval=-1)
        moved = boxes + reach * near, boxes + reach * (far + jnp.sign(far))
        return [ops.xyxy_to_cxcywh(corners.clip(0, 1)) for corners in moved]
