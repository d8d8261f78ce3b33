"""Scoring detections against a dataset's truth."""

from jaxdet.evaluation.prediction import Prediction, Predictions
from jaxdet.evaluation.protocols import Protocol, score
from jaxdet.evaluation.results import Results
from jaxdet.evaluation.scores import Scores

__all__ = ["Prediction", "Predictions", "Protocol", "Results", "Scores", "score"]
