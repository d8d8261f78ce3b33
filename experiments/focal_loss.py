"""Does the focal loss beat plain cross-entropy, and hard-negative mining, on the same RetinaNet?

All start from the same low scores. Mining needs a softmax, whose background logit stays at 0.
"""

from jaxdet import recipes
from jaxdet.losses import DeltaLoss, FocalLoss, HardNegativeLoss
from jaxdet.studies import over_seeds

experiment = recipes.retinanet_tiny().override(steps=400, evaluations=4)
class_losses = {
    "cross-entropy": FocalLoss(weight=1.0, alpha=0.5, gamma=0.0),
    "hard negatives": HardNegativeLoss(),
    "focal": FocalLoss(weight=1.0),
}
sweep = over_seeds(
    [
        {"name": name, "model.criterion.losses": (loss, DeltaLoss())}
        for name, loss in class_losses.items()
    ],
    seeds=3,
)
