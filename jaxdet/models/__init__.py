"""Detector families."""

from jaxdet.models.decoding import GaussianSoftNms, LinearSoftNms, Nms, TopK, best_class
from jaxdet.models.deformable import (
    DeformableDetr,
    LearnedQueries,
    Proposals,
    RefiningHeads,
    SharedHeads,
)
from jaxdet.models.detr import Detr
from jaxdet.models.encoder_detr import EncoderDetr
from jaxdet.models.fcos import Fcos

__all__ = [
    "DeformableDetr",
    "Detr",
    "EncoderDetr",
    "Fcos",
    "GaussianSoftNms",
    "LearnedQueries",
    "LinearSoftNms",
    "Nms",
    "Proposals",
    "RefiningHeads",
    "SharedHeads",
    "TopK",
    "best_class",
]
