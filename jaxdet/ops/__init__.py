"""Stateless operations: arrays in, arrays out."""

from jaxdet.ops.boxes import (
    Boxes,
    area,
    centerness,
    cxcywh_to_xyxy,
    decode_deltas,
    encode_deltas,
    extent,
    inverse_sigmoid,
    side_distances,
    xywh_to_xyxy,
    xyxy_to_cxcywh,
    xyxy_to_xywh,
)
from jaxdet.ops.deformable import deformable_attention
from jaxdet.ops.overlap import BoxMeasure, ciou, diou, giou, iou, log_iou, pairwise
from jaxdet.ops.penalties import focal_loss, l1_loss, smooth_l1_loss
from jaxdet.ops.suppression import Kept, gaussian_soft_nms, linear_soft_nms, nms

__all__ = [
    "BoxMeasure",
    "Boxes",
    "Kept",
    "area",
    "centerness",
    "ciou",
    "cxcywh_to_xyxy",
    "decode_deltas",
    "deformable_attention",
    "diou",
    "encode_deltas",
    "extent",
    "focal_loss",
    "gaussian_soft_nms",
    "giou",
    "inverse_sigmoid",
    "iou",
    "l1_loss",
    "linear_soft_nms",
    "log_iou",
    "nms",
    "pairwise",
    "side_distances",
    "smooth_l1_loss",
    "xywh_to_xyxy",
    "xyxy_to_cxcywh",
    "xyxy_to_xywh",
]
