"""A matcher, a cost term, a loss term, a backbone and a family, from outside jaxdet."""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp

from jaxdet import Detector, config, layers, losses, matching, models, ops
from jaxdet.backbones import Backbone


def largest_first(cost, valid):
    """A matcher: greedy, but targets with the most to lose choose first."""
    order = jnp.argsort(cost.min(-1) - cost.mean(-1))
    match = matching.greedy(
        jnp.take_along_axis(cost, order[..., None], -2), jnp.take_along_axis(valid, order, -1)
    )
    return match._replace(query=jnp.take_along_axis(match.query, jnp.argsort(order), -1))


def centres(boxes):
    return ops.xyxy_to_cxcywh(boxes)[..., :2]


@dataclass(frozen=True)
class CentreCost:
    """A cost term. Its weight is a scalar, so a sweep over it compiles once."""

    weight: float = config.scalar(5.0)
    name = "centre"

    def __call__(self, predictions, targets):
        gaps = centres(targets.boxes)[:, None] - centres(predictions.boxes)
        return jnp.linalg.norm(gaps, axis=-1)


def centre_loss(predictions, assigned):
    """A loss term: a sum, and the count to divide it by."""
    gaps = ops.l1_loss(centres(predictions.boxes), centres(assigned.boxes)).sum(-1)
    return jnp.where(assigned.valid, gaps, 0).sum(), assigned.valid.sum()


class PlainNet(Backbone):
    """jaxdet's layers carry each image's size along, so padding changes nothing."""

    widths: tuple[int, ...] = (16, 32, 64, 64)

    @nn.compact
    def __call__(self, images):
        x, stages = layers.FeatureMap.of(images), []
        for width in self.widths:
            x = layers.Conv(width, size=3, stride=2)(x).map(nn.LayerNorm()).map(nn.relu)
            stages.append(x)
        return stages


class CellDetector(Detector):
    """A family: each cell of the last map predicts one object, and needs no NMS."""

    backbone: Backbone = PlainNet()
    width: int = 64
    criterion: losses.SetLoss = losses.focal_set_loss()
    decode: models.Decoder = models.TopK(20)

    @nn.compact
    def __call__(self, images):
        x = self.backbone(images)[-1]
        for _ in range(2):
            x = layers.Conv(self.width, size=3)(x).map(nn.relu)
        cells = layers.join_levels([x.values])
        logits = nn.Dense(self.num_classes, name="classifier")(cells) - 4
        distances = nn.softplus(nn.Dense(4, name="box")(cells))
        return models.Locations.of([x]).predictions(distances, logits)

    def loss(self, images, targets, train):
        return self.criterion(self(images).layer(None), targets, images.sizes)

    def detect(self, images):
        return self.decode(self(images))
