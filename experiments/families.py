"""How much sooner do Deformable DETR and FCOS converge than DETR, on the built-in shapes?

All three train the same tiny backbone from scratch, on the same batches.
"""

from jaxdet import recipes
from jaxdet.studies import over_seeds

experiment = recipes.quickstart().override(steps=2000, evaluations=20)
families = [
    ("DETR", recipes.detr_tiny(), 5e-4),
    ("Deformable DETR", recipes.deformable_detr_tiny(), 4e-3),
    ("FCOS", recipes.fcos_tiny(), 4e-3),
]
sweep = over_seeds(
    [
        {"name": name, "model": recipe.model, "optimizer.learning_rate": rate}
        for name, recipe, rate in families
    ],
    seeds=3,
)
