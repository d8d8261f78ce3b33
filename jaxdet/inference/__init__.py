"""Running a trained detector on images."""

from jaxdet.inference.predictor import Predictor
from jaxdet.inference.tiling import Tiling

__all__ = ["Predictor", "Tiling"]
