"""Fast and Faster R-CNN (Girshick, 2015; Ren et al., 2015), Mask R-CNN (He et al., 2017) and
Cascade R-CNN (Cai and Vasconcelos, 2018), all on a feature pyramid.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import ops
from jaxdet.backbones import Backbone, Fpn, Neck, resnet50
from jaxdet.config import part, require, require_positive
from jaxdet.detector import Detector
from jaxdet.losses import scoring
from jaxdet.matching import BalancedSampling, Predictions
from jaxdet.models.decoding import Decoder, Nms, TopK
from jaxdet.models.rcnn.heads import BoxHead, MaskHead, Stage, stage
from jaxdet.models.rcnn.proposing import Proposer, Rpn, SuppliedProposals
from jaxdet.models.rcnn.regions import Pooling, Regions, RoiAlign, draw, taken
from jaxdet.structures import Detections, Images, Losses, Needs, Targets


@part
class Rcnn(Detector):
    """Faster R-CNN by default. Each further stage has its own head, and takes the last one's boxes.

    The neck's extra levels serve only the proposer.
    """

    backbone: Backbone = resnet50()
    neck: Neck = Fpn(stages=4, extra=1, extend="pool")
    width: int = 256
    proposer: Proposer = Rpn()
    sampling: BalancedSampling = BalancedSampling()
    pooling: Pooling = RoiAlign()
    head: BoxHead = BoxHead()
    stages: tuple[Stage, ...] = (stage(),)
    masks: MaskHead | None = None
    decode: Decoder = Nms(0.5, candidates=TopK(2000, above=0.05))

    def __post_init__(self) -> None:
        require_positive(self, "width")
        require(bool(self.stages), "An R-CNN needs a stage.")
        super().__post_init__()

    def setup(self) -> None:
        self.heads = [self.head.clone(parent=None, name=None) for _ in self.stages]

    @property
    def needs(self) -> Needs:
        supplied = self.proposer.count if isinstance(self.proposer, SuppliedProposals) else 0
        return Needs(masks=self.masks is not None, proposals=supplied)

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        targets = scoring.without_junk(targets)._replace(masks=targets.masks)
        pyramid, proposed, of_proposer = self._propose(images, targets, train)
        # Objects join the proposals, so that there are positives from the first step.
        truth = Regions(targets.boxes, targets.valid)
        regions = jax.tree.map(lambda *both: jnp.concatenate(both, axis=1), proposed, truth)
        (assignment,) = self.stages[0].criterion.assign(regions.as_anchors, targets)
        indices, valid = draw(self, self.sampling, assignment, train)
        regions, each = Regions(taken(regions.boxes, indices), valid), []
        shared = pyramid._replace(cells=_scaled_gradient(pyramid.cells, 1 / len(self.stages)))

        for index, own in enumerate(self.stages):
            assignment = own.criterion.assign(regions.as_anchors, targets)
            found = self._classify(index, shared, regions)
            learning = found.for_classes(taken(targets.labels, assignment[0]))
            each.append(own.criterion.score(learning.layer(None), targets, assignment))
            if self.masks and not index:
                first = slice(self.sampling.most_positives)
                each[0].terms["mask"] = self.masks.loss(
                    pyramid,
                    regions.boxes[:, first],
                    assignment[0, :, first],
                    targets,
                    self.num_classes,
                )
            regions = Regions(found.boxes, regions.valid).within(images.sizes)

        losses = each[0]
        for number, later in enumerate(each[1:], 2):
            losses = losses.including(f"stage{number}", later)
        if of_proposer is None:
            return losses
        return losses.including("proposal", of_proposer)._replace(taught=of_proposer.taught)

    def detect(self, images: Images) -> Detections:
        pyramid, regions, _ = self._propose(images, None, False)
        each = []
        for index in range(len(self.stages)):
            each.append(self._classify(index, pyramid, regions))
            regions = Regions(each[-1].boxes, regions.valid).within(images.sizes)
        found = self.decode(_with_mean_scores(each).within(images.sizes))
        if not self.masks:
            return found
        regions = Regions(found.boxes, found.valid)
        logits = self.masks(pyramid, regions, found.labels, self.num_classes)
        return found._replace(masks=jax.nn.sigmoid(logits) * found.valid[..., None, None])

    def _propose(
        self, images: Images, targets: Targets | None, train: bool
    ) -> tuple[ops.Pyramid, Regions, Losses | None]:
        levels = self.neck(self.backbone(images), self.width)
        pyramid = ops.Pyramid.of(levels[: self.neck.stages])
        return pyramid, *self.proposer(images, levels, targets, train)

    def _classify(self, index: int, pyramid: ops.Pyramid, regions: Regions) -> Predictions:
        pooled = self.pooling(pyramid, regions.boxes)
        return self.heads[index](pooled, regions, self.num_classes, self.stages[index])


@part
def mask_rcnn() -> Rcnn:
    return Rcnn(masks=MaskHead())


@part
def cascade_rcnn() -> Rcnn:
    stages = stage(0.5, 1), stage(0.6, 2), stage(0.7, 3)
    return Rcnn(proposer=Rpn(training_count=2000), head=BoxHead(per_class=False), stages=stages)


def _with_mean_scores(stages: list[Predictions]) -> Predictions:
    """The last stage's boxes, with the mean of all stages' probabilities."""
    if len(stages) == 1:
        return stages[0]
    mean = jnp.stack([own.probabilities for own in stages]).mean(0)
    return stages[-1]._replace(logits=ops.inverse_sigmoid(mean, 1e-12), background=None)


def _scaled_gradient(x: Float[Array, "..."], factor: float) -> Float[Array, "..."]:
    fixed = jax.lax.stop_gradient(x)
    return x if factor == 1 else fixed + factor * (x - fixed)
