"""Scoring detections against a dataset's truth."""

from jaxdet.evaluation.coco import Scores, score_coco
from jaxdet.evaluation.prediction import Prediction
from jaxdet.evaluation.results import score

__all__ = ["Prediction", "Scores", "score", "score_coco"]
