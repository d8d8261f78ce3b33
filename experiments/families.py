"""How much sooner do DETR's descendants, and other families, converge on the built-in shapes?

All train one tiny backbone from scratch, with one optimiser, on the same batches. As in the papers,
DETR has a longer schedule. DN-DETR needs one too, to reach DETR's AP.
"""

from jaxdet import recipes
from jaxdet.studies import over_seeds

experiment = recipes.detr_tiny().override(steps=400, evaluations=4)
sweep = over_seeds(
    [
        {"name": "DETR", "steps": 2000, "evaluations": 10},
        {"name": "Deformable DETR", "model": recipes.deformable_detr_tiny().model},
        {"name": "DN-DETR", "model": recipes.dn_detr_tiny().model, "steps": 1200, "evaluations": 6},
        {"name": "DINO", "model": recipes.dino_tiny().model},
        {"name": "RT-DETR", "model": recipes.rt_detr_tiny().model},
        {"name": "FCOS", "model": recipes.fcos_tiny().model},
        {"name": "RetinaNet", "model": recipes.retinanet_tiny().model},
        {"name": "Faster R-CNN", "model": recipes.faster_rcnn_tiny().model},
    ],
    seeds=3,
)
