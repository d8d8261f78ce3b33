"""The set loss, the dense loss, and their terms."""

from jaxdet.losses.dense_loss import CenternessLoss, CentredOverlapLoss, DenseLoss
from jaxdet.losses.set_loss import SetLoss, Weighted, focal_set_loss
from jaxdet.losses.terms import CrossEntropyLoss, FocalLoss, L1Loss, LossTerm, OverlapLoss

__all__ = [
    "CenternessLoss",
    "CentredOverlapLoss",
    "CrossEntropyLoss",
    "DenseLoss",
    "FocalLoss",
    "L1Loss",
    "LossTerm",
    "OverlapLoss",
    "SetLoss",
    "Weighted",
    "focal_set_loss",
]
