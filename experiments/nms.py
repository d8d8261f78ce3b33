"""Does a set-prediction model need NMS, and can a dense one do without it?"""

from jaxdet import models, recipes
from jaxdet.studies import grid

experiment = recipes.quickstart().override(steps=600, evaluations=6)
set_and_dense = [experiment.model, recipes.fcos_tiny().model]
sweep = grid({"model": set_and_dense, "model.decode": [models.TopK(), models.Nms()]}, seed=range(3))
