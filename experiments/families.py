"""How much sooner do DETR's descendants, and FCOS, converge than DETR on the built-in shapes?

All train one tiny backbone from scratch, with one optimiser, on the same batches. As in the papers,
DETR has a longer schedule. DN-DETR needs one too, to reach DETR's AP.
"""

from jaxdet import recipes
from jaxdet.studies import over_seeds

experiment = recipes.detr_tiny().override(steps=400, evaluations=4)
others = {
    "Deformable DETR": recipes.deformable_detr_tiny(),
    "DN-DETR": recipes.dn_detr_tiny(),
    "DINO": recipes.dino_tiny(),
    "RT-DETR": recipes.rt_detr_tiny(),
    "FCOS": recipes.fcos_tiny(),
}
sweep = over_seeds(
    [
        {"name": "DETR", "steps": 2000, "evaluations": 10},
        *({"name": name, "model": recipe.model} for name, recipe in others.items()),
        {
            "name": "DN-DETR, longer",
            "model": others["DN-DETR"].model,
            "steps": 1200,
            "evaluations": 6,
        },
    ],
    seeds=3,
)
