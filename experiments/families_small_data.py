"""How soon do six families converge on a few hundred real images? Give --data PATH.

All read the same frozen ImageNet ResNet-18, with one optimiser, on the same batches. As in the
papers, DETR has a longer schedule.
"""

from jaxdet import models, recipes
from jaxdet.studies import over_seeds

experiment = recipes.dino().override(image_size=224, steps=500, evaluations=5, compute=5)
alike = ("backbone", "width", "heads", "hidden", "encoder_layers", "decoder_layers", "dropout")
detr = models.Detr(**{name: getattr(experiment.model, name) for name in alike})
retinanet = recipes.retinanet().model
sweep = over_seeds(
    [
        {"name": "DETR", "model": detr, "steps": 1500},
        {"name": "Deformable DETR", "model": recipes.deformable_detr().model},
        {"name": "DINO"},
        {"name": "FCOS", "model": recipes.fcos().model.clone(width=retinanet.width)},
        {"name": "RetinaNet", "model": retinanet},
        {"name": "Faster R-CNN", "model": recipes.faster_rcnn().model},
    ],
    seeds=3,
)
