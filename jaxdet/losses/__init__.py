"""The set loss, the dense loss, and their terms."""

from jaxdet.losses.dense_loss import CenternessLoss, CentredOverlapLoss, DenseLoss
from jaxdet.losses.quality import (
    AlignedLoss,
    MatchabilityLoss,
    PositionSupervisedLoss,
    QualityFocalLoss,
    VarifocalLoss,
)
from jaxdet.losses.set_loss import SetLoss, Weighted, focal_set_loss, varifocal_set_loss
from jaxdet.losses.terms import CrossEntropyLoss, FocalLoss, L1Loss, LossTerm, OverlapLoss

__all__ = [
    "AlignedLoss",
    "CenternessLoss",
    "CentredOverlapLoss",
    "CrossEntropyLoss",
    "DenseLoss",
    "FocalLoss",
    "L1Loss",
    "LossTerm",
    "MatchabilityLoss",
    "OverlapLoss",
    "PositionSupervisedLoss",
    "QualityFocalLoss",
    "SetLoss",
    "VarifocalLoss",
    "Weighted",
    "focal_set_loss",
    "varifocal_set_loss",
]
