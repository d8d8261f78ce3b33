"""Does a loss on every layer, and not only on the last, speed up convergence?"""

from jaxdet import recipes
from jaxdet.studies import grid
from jaxdet.training import AdamW

experiment = recipes.quickstart().override(optimizer=AdamW(2e-3), steps=600, evaluations=6)
sweep = grid({"model.criterion.auxiliary": [True, False]}, seed=range(3))
