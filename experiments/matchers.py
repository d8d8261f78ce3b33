"""Does an approximate matcher slow DETR's convergence?"""

from jaxdet import matching, recipes
from jaxdet.studies import grid

experiment = recipes.detr_tiny().override(steps=2000, evaluations=10)
matchers = [matching.hungarian, matching.auction, matching.greedy]
sweep = grid({"model.criterion.matcher": matchers}, seed=range(3))
