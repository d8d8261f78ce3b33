"""How much sooner do Deformable DETR and FCOS converge than DETR, on a few hundred real images?

All three start from the same ImageNet ResNet-18, and see the same batches. Give --data PATH.
"""

from jaxdet import models, recipes
from jaxdet.studies import over_seeds

experiment = recipes.deformable_detr().override(image_size=224, steps=500, evaluations=10)
deformable = experiment.model
alike = ("backbone", "width", "heads", "hidden", "encoder_layers", "decoder_layers", "dropout")
families = [
    ("DETR", models.Detr(**{name: getattr(deformable, name) for name in alike}), 1e-3),
    ("Deformable DETR", deformable, 2e-3),
    ("FCOS", recipes.fcos().model, 2e-3),
]
sweep = over_seeds(
    [
        {"name": name, "model": model, "optimizer.learning_rate": rate}
        for name, model, rate in families
    ],
    seeds=3,
)
