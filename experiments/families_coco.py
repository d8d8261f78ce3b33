"""How much sooner do Deformable DETR and FCOS converge than DETR, on COCO?

All three start from the same ImageNet ResNet-50, and see the same batches for 50 epochs. Each has
its paper's optimiser and learning rate. Give --data PATH. This study has not been run.
"""

from jaxdet import recipes
from jaxdet.studies import over_seeds

experiment = recipes.deformable_detr_coco().override(batch_size=16, evaluations=25)
families = {
    "DETR": recipes.detr_coco(),
    "Deformable DETR": recipes.deformable_detr_coco(),
    "FCOS": recipes.fcos_coco(),
}
sweep = over_seeds(
    [
        {"name": name, "model": recipe.model, "optimizer": recipe.optimizer}
        for name, recipe in families.items()
    ],
    seeds=3,
)
