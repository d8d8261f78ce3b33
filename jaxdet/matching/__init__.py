"""Assignment of targets to queries, inside the compiled step."""

from jaxdet.matching.baseline import greedy
from jaxdet.matching.bidding import auction
from jaxdet.matching.costs import CostTerm, FocalCost, L1Cost, OverlapCost, ProbabilityCost
from jaxdet.matching.dense import Assigner, CentreSampling, TaskAligned
from jaxdet.matching.exact import hungarian
from jaxdet.matching.predictions import Predictions
from jaxdet.matching.problem import Match, Matcher

__all__ = [
    "Assigner",
    "CentreSampling",
    "CostTerm",
    "FocalCost",
    "L1Cost",
    "Match",
    "Matcher",
    "OverlapCost",
    "Predictions",
    "ProbabilityCost",
    "TaskAligned",
    "auction",
    "greedy",
    "hungarian",
]
