"""Does an approximate matcher slow DETR's convergence?"""

from jaxdet import matching, recipes
from jaxdet.studies import grid
from jaxdet.training import AdamW

experiment = recipes.detr_tiny().override(optimizer=AdamW(5e-4), steps=2000, evaluations=20)
matchers = [matching.hungarian, matching.auction, matching.greedy]
sweep = grid({"model.criterion.matcher": matchers}, seed=range(3))
