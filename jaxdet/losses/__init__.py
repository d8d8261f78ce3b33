"""The set loss, the dense loss, and their terms."""

from jaxdet.losses.anchor_terms import DeltaLoss, HardNegativeLoss, PerImage, PerQuery
from jaxdet.losses.dense_loss import CenternessLoss, CentredOverlapLoss, DenseLoss
from jaxdet.losses.grid_terms import (
    BinaryClassLoss,
    LogSizeLoss,
    ObjectnessLoss,
    RootSizeLoss,
    SquaredClassLoss,
    SquaredConfidenceLoss,
)
from jaxdet.losses.keypoints import CentreLoss, CornerLoss
from jaxdet.losses.quality import (
    AlignedLoss,
    MatchabilityLoss,
    PositionSupervisedLoss,
    QualityFocalLoss,
    VarifocalLoss,
)
from jaxdet.losses.set_loss import SetLoss, Weighted, focal_set_loss, varifocal_set_loss
from jaxdet.losses.task_aligned import DualLoss, TaskAlignedLoss
from jaxdet.losses.terms import CrossEntropyLoss, FocalLoss, L1Loss, LossTerm, OverlapLoss

__all__ = [
    "AlignedLoss",
    "BinaryClassLoss",
    "CenternessLoss",
    "CentreLoss",
    "CentredOverlapLoss",
    "CornerLoss",
    "CrossEntropyLoss",
    "DeltaLoss",
    "DenseLoss",
    "DualLoss",
    "FocalLoss",
    "HardNegativeLoss",
    "L1Loss",
    "LogSizeLoss",
    "LossTerm",
    "MatchabilityLoss",
    "ObjectnessLoss",
    "OverlapLoss",
    "PerImage",
    "PerQuery",
    "PositionSupervisedLoss",
    "QualityFocalLoss",
    "RootSizeLoss",
    "SetLoss",
    "SquaredClassLoss",
    "SquaredConfidenceLoss",
    "TaskAlignedLoss",
    "VarifocalLoss",
    "Weighted",
    "focal_set_loss",
    "varifocal_set_loss",
]
