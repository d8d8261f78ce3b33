"""The set loss and its terms."""

from jaxdet.losses.set_loss import SetLoss, Weighted
from jaxdet.losses.terms import CrossEntropyLoss, FocalLoss, L1Loss, LossTerm, OverlapLoss

__all__ = [
    "CrossEntropyLoss",
    "FocalLoss",
    "L1Loss",
    "LossTerm",
    "OverlapLoss",
    "SetLoss",
    "Weighted",
]
