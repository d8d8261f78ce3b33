"""A tiny model of every family, and of each variant that takes another path through the code."""

import jax
import numpy as np

from jaxdet import backbones, matching, models
from jaxdet.data.masks import GRID_SIDE
from jaxdet.losses import focal_set_loss
from jaxdet.models import Nms, TopK
from tests import helpers
from tests.helpers import TINY_BACKBONE

SMALL_RESNET = backbones.ResNet(depths=(1, 1), widths=(4, 8))
TINY_VIT = backbones.VisionTransformer(8, 2, (1, 0, 0), patch=6, grid=3)
COMMON = {"num_classes": 3, "backbone": TINY_BACKBONE, "width": 8}
ANCHORS = matching.PyramidAnchors(side=2, ratios=(0.5, 2))
FPN = backbones.Fpn(stages=2, extra=1, extend="pool")
UPSAMPLING = backbones.Upsampling(stages=2)


def tiny_yolo(head, **changes):
    return models.Yolo(**COMMON | {"neck": backbones.CspPan(stages=2), "head": head} | changes)


def tiny_rcnn(**changes):
    parts = {
        "neck": FPN,
        "proposer": models.Rpn(ANCHORS, candidates=30, count=20, training_candidates=30),
        "sampling": matching.BalancedSampling(16),
        "pooling": models.RoiAlign(2),
        "head": models.BoxHead((16,)),
        "decode": Nms(count=10),
    }
    return models.Rcnn(**COMMON | parts | changes)


def tiny_mask_rcnn(**changes):
    return tiny_rcnn(masks=models.MaskHead(models.RoiAlign(4), 8, 1), **changes)


FAMILIES = {
    "detr": helpers.tiny_detr(backbone=SMALL_RESNET),
    "encoder": models.EncoderDetr(**COMMON | {"width": 16}, hidden=16, decode=TopK(20)),
    "deformable": helpers.tiny_deformable(),
    # More queries than the small image has tokens.
    "two-stage": helpers.tiny_deformable(
        queries=models.Proposals(900), readout=models.RefiningHeads(), decode=TopK(20)
    ),
    "dn-detr": helpers.tiny_dn_detr(),
    "dino": helpers.tiny_dino(
        backbone=TINY_VIT, neck=backbones.ChannelMapper(extra=0), decode=TopK(20)
    ),
    # Every token is a query, since bfloat16 would choose others among near ties.
    "rt-detr": helpers.tiny_rt_detr(
        backbone=backbones.ResNetD((1, 1), (4, 8)),
        queries=models.EncoderQueries(900),
        decode=TopK(20),
    ),
    "fcos": helpers.tiny_fcos(),
    "light": helpers.tiny_light_dense(),
    "fcos-set": helpers.tiny_fcos(criterion=focal_set_loss(), decode=TopK(20)),
    "retinanet": models.RetinaNet(
        **COMMON, neck=FPN, depth=1, anchors=ANCHORS, decode=Nms(count=20)
    ),
    "ssd": models.Ssd(
        **COMMON | {"backbone": backbones.Vgg((4,) * 5, (1,) * 5)}, decode=Nms(count=20)
    ),
    "yolo": tiny_yolo(
        models.DualHead(1, 4, decode=TopK(20)), backbone=backbones.CspNet((8, 8), (0, 1))
    ),
    "yolo-v3": tiny_yolo(models.AnchorHead(ANCHORS, decode=Nms(count=20))),
    "yolo-v1": tiny_yolo(models.GridHead(decode=Nms(count=10))),
    "centernet": models.CenterNet(**COMMON, neck=UPSAMPLING, count=10),
    "cornernet": models.CornerNet(
        **COMMON | {"backbone": backbones.Hourglass(2, (8, 8), (1, 1))},
        corners=30,
        within=9,
        suppress=models.GaussianSoftNms(count=5),
    ),
    "faster-rcnn": tiny_rcnn(pooling=models.RoiPool(2)),
    "cascade-rcnn": tiny_rcnn(
        stages=(models.stage(), models.stage(0.6, 2)), head=models.BoxHead((16,), per_class=False)
    ),
    "mask-rcnn": tiny_mask_rcnn(),
    "owl-vit": models.OwlVit(
        num_classes=3,
        backbone=backbones.ClipVision(8, 2, 1, patch=6, grid=3),
        text=backbones.ClipText(8, 2, 1, vocabulary=514, features=8),
        decode=TopK(20),
    ),
}


def stirred_variables(model):
    """No weight is left at zero, where it would hide a fault."""
    rng, variables = np.random.default_rng(0), helpers.variables_of(model)

    def stirred(x):
        return x + 0.05 * rng.standard_normal(x.shape, x.dtype) if x.dtype.kind == "f" else x

    return jax.tree.map(stirred, variables)


def batch_for(model, counts, side=32):
    images, targets = helpers.random_batch(counts, side)
    shape = (*targets.valid.shape, GRID_SIDE, GRID_SIDE)
    masks = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return images, targets._replace(masks=masks if model.needs.masks else None)
