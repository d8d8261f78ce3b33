"""What does each part add, on the way from two-stage Deformable DETR to DINO?"""

from itertools import accumulate
from operator import or_

from jaxdet import models, recipes
from jaxdet.studies import over_seeds

experiment = recipes.deformable_detr_tiny().override(steps=400, evaluations=4)
dino = recipes.dino_tiny().model
changes = [
    {"name": "Deformable DETR"},
    {
        "name": "DAB's boxes and loss",
        "model.readout": models.SharedBoxHeads(look_forward_twice=False),
        "model.criterion": dino.criterion,
    },
    {"name": "Mixed query selection", "model.queries": dino.queries},
    {"name": "Look forward twice", "model.readout": dino.readout},
    {"name": "Denoising", "model.extras": (models.Denoising(count=32),)},
    {"name": "Contrastive denoising: DINO", "model.extras": dino.extras},
]
sweep = over_seeds(list(accumulate(changes, or_)), seeds=3)
