"""FCOS with one location for each object, which needs no NMS."""

from jaxdet import losses, models, recipes

experiment = recipes.fcos_tiny().override(
    {"model.criterion": losses.focal_set_loss(), "model.decode": models.TopK()}
)
