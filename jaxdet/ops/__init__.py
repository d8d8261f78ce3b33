"""Stateless operations: arrays in, arrays out."""

from jaxdet.ops.boxes import (
    Boxes,
    area,
    cxcywh_to_xyxy,
    decode_deltas,
    encode_deltas,
    extent,
    xywh_to_xyxy,
    xyxy_to_cxcywh,
    xyxy_to_xywh,
)
from jaxdet.ops.overlap import BoxMeasure, ciou, diou, giou, iou, pairwise
from jaxdet.ops.penalties import focal_loss, l1_loss, smooth_l1_loss

__all__ = [
    "BoxMeasure",
    "Boxes",
    "area",
    "ciou",
    "cxcywh_to_xyxy",
    "decode_deltas",
    "diou",
    "encode_deltas",
    "extent",
    "focal_loss",
    "giou",
    "iou",
    "l1_loss",
    "pairwise",
    "smooth_l1_loss",
    "xywh_to_xyxy",
    "xyxy_to_cxcywh",
    "xyxy_to_xywh",
]
