"""Assignment of targets to queries, inside the compiled step."""

from jaxdet.matching.anchored import BestInCell, BestShapeInCell, IouThresholds
from jaxdet.matching.anchors import (
    Anchors,
    DefaultBoxes,
    ListedAnchors,
    PyramidAnchors,
    fit_anchors,
)
from jaxdet.matching.baseline import greedy
from jaxdet.matching.bidding import auction
from jaxdet.matching.costs import CostTerm, FocalCost, L1Cost, OverlapCost, ProbabilityCost
from jaxdet.matching.dense import BACKGROUND, IGNORED, Assigner, CentreSampling, TaskAligned
from jaxdet.matching.exact import hungarian
from jaxdet.matching.predictions import Predictions
from jaxdet.matching.problem import Match, Matcher
from jaxdet.matching.sampling import BalancedSampling, Drawn

__all__ = [
    "BACKGROUND",
    "IGNORED",
    "Anchors",
    "Assigner",
    "BalancedSampling",
    "BestInCell",
    "BestShapeInCell",
    "CentreSampling",
    "CostTerm",
    "DefaultBoxes",
    "Drawn",
    "FocalCost",
    "IouThresholds",
    "L1Cost",
    "ListedAnchors",
    "Match",
    "Matcher",
    "OverlapCost",
    "Predictions",
    "ProbabilityCost",
    "PyramidAnchors",
    "TaskAligned",
    "auction",
    "fit_anchors",
    "greedy",
    "hungarian",
]
