"""Which terms of the matching cost matter? The loss is the same throughout."""

from jaxdet import recipes
from jaxdet.studies import over_seeds

experiment = recipes.quickstart().override(steps=400, evaluations=4)
weight = "model.criterion.costs.{}.weight".format
sweep = over_seeds(
    [
        {"name": "all terms"},
        {"name": "no class", weight("class"): 0},
        {"name": "no L1", weight("l1"): 0},
        {"name": "no GIoU", weight("giou"): 0},
    ],
    seeds=3,
)
