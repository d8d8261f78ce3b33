"""Detector families."""

from jaxdet.models.centernet import CenterNet
from jaxdet.models.cornernet import CornerNet
from jaxdet.models.decoding import (
    Decoder,
    GaussianSoftNms,
    LinearSoftNms,
    Nms,
    TopK,
    VotingNms,
    best_class,
)
from jaxdet.models.deformable_detr import DeformableDetr, dino, rt_detr
from jaxdet.models.detr import Detr
from jaxdet.models.dn_detr import DnDetr
from jaxdet.models.encoder_detr import EncoderDetr
from jaxdet.models.fcos import Fcos
from jaxdet.models.heads import Locations
from jaxdet.models.light_dense import LightDense
from jaxdet.models.owl_vit import OwlVit
from jaxdet.models.querying.denoising import ContrastiveDenoising, Denoising
from jaxdet.models.querying.extras import OneToMany, QueryGroups
from jaxdet.models.querying.queries import (
    EncoderQueries,
    LearnedAnchors,
    LearnedQueries,
    MixedQueries,
    Proposals,
)
from jaxdet.models.querying.readout import (
    RefiningHeads,
    SeparateBoxHeads,
    SharedBoxHeads,
    SharedHeads,
)
from jaxdet.models.rcnn.heads import BoxHead, MaskHead, Stage, stage
from jaxdet.models.rcnn.model import Rcnn, cascade_rcnn, mask_rcnn
from jaxdet.models.rcnn.proposing import Rpn, SuppliedProposals
from jaxdet.models.rcnn.regions import RoiAlign, RoiPool
from jaxdet.models.retinanet import RetinaNet
from jaxdet.models.ssd import Ssd
from jaxdet.models.yolo.heads import AnchorHead, DecoupledHead, DualHead, GridHead
from jaxdet.models.yolo.model import Yolo

__all__ = [
    "AnchorHead",
    "BoxHead",
    "CenterNet",
    "ContrastiveDenoising",
    "CornerNet",
    "Decoder",
    "DecoupledHead",
    "DeformableDetr",
    "Denoising",
    "Detr",
    "DnDetr",
    "DualHead",
    "EncoderDetr",
    "EncoderQueries",
    "Fcos",
    "GaussianSoftNms",
    "GridHead",
    "LearnedAnchors",
    "LearnedQueries",
    "LightDense",
    "LinearSoftNms",
    "Locations",
    "MaskHead",
    "MixedQueries",
    "Nms",
    "OneToMany",
    "OwlVit",
    "Proposals",
    "QueryGroups",
    "Rcnn",
    "RefiningHeads",
    "RetinaNet",
    "RoiAlign",
    "RoiPool",
    "Rpn",
    "SeparateBoxHeads",
    "SharedBoxHeads",
    "SharedHeads",
    "Ssd",
    "Stage",
    "SuppliedProposals",
    "TopK",
    "VotingNms",
    "Yolo",
    "best_class",
    "cascade_rcnn",
    "dino",
    "mask_rcnn",
    "rt_detr",
    "stage",
]
