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
from jaxdet.ops.heatmaps import gaussian_heatmap, gaussian_radius, heatmap_focal_loss
from jaxdet.ops.overlap import BoxMeasure, ciou, diou, giou, iou, log_iou, pairwise
from jaxdet.ops.penalties import focal_loss, l1_loss, smooth_l1_loss
from jaxdet.ops.regions import Pyramid, crop_masks, roi_align, roi_pool
from jaxdet.ops.suppression import Kept, gaussian_soft_nms, linear_soft_nms, nms

__all__ = [
    "BoxMeasure",
    "Boxes",
    "Kept",
    "Pyramid",
    "area",
    "centerness",
    "ciou",
    "crop_masks",
    "cxcywh_to_xyxy",
    "decode_deltas",
    "deformable_attention",
    "diou",
    "encode_deltas",
    "extent",
    "focal_loss",
    "gaussian_heatmap",
    "gaussian_radius",
    "gaussian_soft_nms",
    "giou",
    "heatmap_focal_loss",
    "inverse_sigmoid",
    "iou",
    "l1_loss",
    "linear_soft_nms",
    "log_iou",
    "nms",
    "pairwise",
    "roi_align",
    "roi_pool",
    "side_distances",
    "smooth_l1_loss",
    "xywh_to_xyxy",
    "xyxy_to_cxcywh",
    "xyxy_to_xywh",
]
