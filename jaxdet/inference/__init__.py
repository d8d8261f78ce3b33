"""Running a trained detector on images."""

from jaxdet.inference.predictor import Predictor

__all__ = ["Predictor"]
