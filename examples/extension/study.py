"""Does a cost on centres help a new family, and does its matcher matter?"""

from my_parts import CellDetector, CentreCost, centre_loss, largest_first

from jaxdet import losses, matching, recipes
from jaxdet.studies import grid

focal = losses.focal_set_loss()
criterion = losses.SetLoss(
    matcher=largest_first,
    costs=(*focal.costs, CentreCost()),
    losses=(*focal.losses, losses.Weighted(centre_loss, weight=2)),
)
experiment = recipes.quickstart().override(model=CellDetector(criterion=criterion), steps=600)
sweep = grid(
    {
        "model.criterion.costs.centre.weight": [0, 5],
        "model.criterion.matcher": [largest_first, matching.hungarian],
    }
)
