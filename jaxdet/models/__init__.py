"""Detector families."""

from jaxdet.models.decoding import GaussianSoftNms, LinearSoftNms, Nms, TopK, VotingNms, best_class
from jaxdet.models.deformable_detr import DeformableDetr, dino, rt_detr
from jaxdet.models.detr import Detr
from jaxdet.models.dn_detr import DnDetr
from jaxdet.models.encoder_detr import EncoderDetr
from jaxdet.models.fcos import Fcos
from jaxdet.models.light_dense import LightDense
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

__all__ = [
    "ContrastiveDenoising",
    "DeformableDetr",
    "Denoising",
    "Detr",
    "DnDetr",
    "EncoderDetr",
    "EncoderQueries",
    "Fcos",
    "GaussianSoftNms",
    "LearnedAnchors",
    "LearnedQueries",
    "LightDense",
    "LinearSoftNms",
    "MixedQueries",
    "Nms",
    "OneToMany",
    "Proposals",
    "QueryGroups",
    "RefiningHeads",
    "SeparateBoxHeads",
    "SharedBoxHeads",
    "SharedHeads",
    "TopK",
    "VotingNms",
    "best_class",
    "dino",
    "rt_detr",
]
