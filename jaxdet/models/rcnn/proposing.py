"""The first stage: a region proposal network, or boxes that come with the images."""

from abc import ABC, abstractmethod
from itertools import accumulate, pairwise

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import ops
from jaxdet.config import part, require, require_positive
from jaxdet.layers.convolution import Conv
from jaxdet.layers.dense import Linear
from jaxdet.layers.features import FeatureMap, join_levels
from jaxdet.losses import DeltaLoss, DenseLoss, FocalLoss, PerQuery, scoring
from jaxdet.matching import Anchors, BalancedSampling, IouThresholds, Predictions, PyramidAnchors
from jaxdet.models.heads import NEAR_ZERO
from jaxdet.models.priors import Priors
from jaxdet.models.rcnn.regions import Regions, draw, taken
from jaxdet.precision import exact
from jaxdet.structures import Images, Losses, Targets

_CROSS_ENTROPY = FocalLoss(weight=2.0, alpha=0.5, gamma=0.0)


class Proposer(nn.Module, ABC):
    @abstractmethod
    def __call__(
        self, images: Images, levels: list[FeatureMap], targets: Targets | None, train: bool
    ) -> tuple[Regions, Losses | None]:
        """The regions and, if there are targets and anything to learn, the loss."""


@part
class SuppliedProposals(Proposer):
    """Fast R-CNN's: the first `count` of each image's own `proposals`."""

    count: int = 2000

    def __post_init__(self) -> None:
        require_positive(self, "count")
        super().__post_init__()

    def __call__(
        self, images: Images, levels: list[FeatureMap], targets: Targets | None, train: bool
    ) -> tuple[Regions, None]:
        boxes = jnp.zeros((len(images.sizes), 1, 4)) if self.is_initializing() else images.proposals
        require(boxes is not None, "This model takes proposals with its images, and got none.")
        assert boxes is not None
        boxes = boxes[:, : self.count]
        return Regions(boxes, jnp.ones(boxes.shape[:2], bool)).within(images.sizes), None


@part
class Rpn(Proposer):
    """Scores and corrects anchors. Of each level's best `candidates`, NMS leaves `count` in all.

    The loss runs the network again on its few sampled cells, so no gradient crosses the rest.
    """

    anchors: Anchors = PyramidAnchors(side=8.0, within_cell=0.0)
    criterion: DenseLoss = DenseLoss(
        IouThresholds(0.7, 0.3), (PerQuery(_CROSS_ENTROPY), PerQuery(DeltaLoss()))
    )
    sampling: BalancedSampling = BalancedSampling(256, 0.5)
    threshold: float = 0.7
    candidates: int = 1000
    count: int = 1000
    training_candidates: int = 2000
    training_count: int = 1000

    def __post_init__(self) -> None:
        require_positive(self, "candidates", "count", "training_candidates", "training_count")
        super().__post_init__()

    @nn.compact
    def __call__(
        self, images: Images, levels: list[FeatureMap], targets: Targets | None, train: bool
    ) -> tuple[Regions, Losses | None]:
        priors = Priors.of(levels, self.anchors)
        per_cell, width = priors.per_cell, levels[0].values.shape[-1]
        hidden = Conv(width, 3, 1, NEAR_ZERO, name="hidden")
        last = Linear(5 * per_cell, NEAR_ZERO, name="output")

        @exact()
        def output(x: Float[Array, "batch cells width"]) -> Float[Array, "batch cells anchors 5"]:
            return last(nn.relu(x)).reshape(*x.shape[:2], per_cell, 5)

        raw = output(join_levels([x.values for x in hidden.shared(levels)]))
        raw = jax.lax.stop_gradient(jax.lax.collapse(raw, 1, 3))
        sizes = [per_cell * x.values.shape[1] * x.values.shape[2] for x in levels]
        regions = self._best(raw, priors, sizes, images, train)
        if targets is None:
            return regions, None

        targets = scoring.without_junk(targets._replace(labels=jnp.zeros_like(targets.labels)))
        (assignment,) = self.criterion.assign(_predictions(raw, priors).layer(None), targets)
        indices, valid = draw(self, self.sampling, assignment, train)
        raw = output(hidden.at(ops.Pyramid.of(levels).around(indices // per_cell)))
        raw = jnp.take_along_axis(raw, indices[..., None, None] % per_cell, axis=2)[:, :, 0]
        drawn = Priors(*taken(priors[:2], indices), valid, priors.counts)
        own = jnp.where(valid, taken(assignment, indices), -1)
        losses = self.criterion.score(_predictions(raw, drawn).layer(None), targets, own[None])
        return regions, losses._replace(taught=scoring.taught(assignment, targets))

    @nn.nowrap
    def _best(
        self,
        raw: Float[Array, "batch anchors 5"],
        priors: Priors,
        sizes: list[int],
        images: Images,
        train: bool,
    ) -> Regions:
        most = self.training_candidates if train else self.candidates
        logits = jnp.where(priors.valid, raw[..., 4], -jnp.inf)
        best = [
            start + jax.lax.top_k(logits[:, start:end], min(most, end - start))[1]
            for start, end in pairwise([0, *accumulate(sizes)])
        ]
        level = jnp.hstack([jnp.full_like(own, index) for index, own in enumerate(best)])
        raw, anchors, valid = taken((raw, priors.boxes, priors.valid), jnp.hstack(best))
        boxes, valid = Regions(ops.decode_deltas(raw[..., :4], anchors), valid).within(images.sizes)
        count = min(self.training_count if train else self.count, level.shape[1])
        kept, _ = ops.nms(boxes, raw[..., 4], level, valid, threshold=self.threshold, count=count)
        return Regions(taken(boxes, kept), kept >= 0)


def _predictions(raw: Float[Array, "batch anchors 5"], priors: Priors) -> Predictions:
    return priors.predictions(raw[..., :4], raw[..., 4:])
