"""Which terms of the matching cost matter? The loss is the same throughout."""

from jaxdet import recipes
from jaxdet.studies import over_seeds
from jaxdet.training import AdamW

experiment = recipes.quickstart().override(optimizer=AdamW(2e-3), steps=600, evaluations=6)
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
