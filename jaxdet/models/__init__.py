"""Detector families."""

from jaxdet.models.decoding import TopK, best_class
from jaxdet.models.detr import Detr
from jaxdet.models.encoder_detr import EncoderDetr

__all__ = ["Detr", "EncoderDetr", "TopK", "best_class"]
