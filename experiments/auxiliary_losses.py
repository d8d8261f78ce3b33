"""Does a loss on every layer, and not only on the last, speed up convergence?"""

from jaxdet import recipes
from jaxdet.studies import grid

experiment = recipes.quickstart().override(steps=400, evaluations=4)
sweep = grid({"model.criterion.auxiliary": [True, False]}, seed=range(3))
