"""Element-wise losses, left for the caller to mask and sum."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

Values = Float[Array, "..."]


def l1_loss(predicted: Values, target: Values) -> Values:
    return jnp.abs(predicted - target)


def smooth_l1_loss(predicted: Values, target: Values, beta: float = 1.0) -> Values:
    """Quadratic within `beta` of the target, and linear beyond."""
    error = l1_loss(predicted, target)
    if beta == 0:
        return error
    return jnp.where(error < beta, error**2 / (2 * beta), error - beta / 2)


def focal_loss(
    logits: Values, target: ArrayLike, alpha: float = 0.25, gamma: float = 2.0
) -> Values:
    """Sigmoid cross-entropy against 0 or 1, with easy cases weighted down."""
    log_p, log_not_p = jax.nn.log_sigmoid(logits), jax.nn.log_sigmoid(-logits)
    # Powers are taken in log space: the gradient of p**gamma is infinite at 0 for gamma below 1.
    positive = -alpha * jnp.exp(gamma * log_not_p) * log_p
    negative = -(1 - alpha) * jnp.exp(gamma * log_p) * log_not_p
    return positive * target + negative * (1 - jnp.asarray(target, logits.dtype))
