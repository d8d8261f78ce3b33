"""A cost term of your own: prefer queries whose centre is near the object's."""

import jax.numpy as jnp

from jaxdet import ops, recipes
from jaxdet.losses import Weighted


def centre_distance(predictions, targets):
    predicted = ops.xyxy_to_cxcywh(predictions.boxes)[None, :, :2]
    wanted = ops.xyxy_to_cxcywh(targets.boxes)[:, None, :2]
    return jnp.linalg.norm(predicted - wanted, axis=-1)


base = recipes.quickstart()
costs = (*base.model.criterion.costs, Weighted(centre_distance, weight=5))
experiment = base.override({"model.criterion.costs": costs})
