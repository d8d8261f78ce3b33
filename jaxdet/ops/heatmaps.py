"""Points as Gaussian bumps on a grid of cells, and the loss of a map that predicts them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


def gaussian_radius(sides: Float[Array, "... 2"], overlap: float) -> Float[Array, "..."]:
    """How far a corner may stray with the box still overlapping, by CornerNet's published code.

    That code divides its roots by 2 where the algebra has 2a, and the published results rest on
    it. Of its three cases, the one here is always the least.
    """
    half_perimeter, area = overlap * sides.sum(-1), sides[..., 0] * sides[..., 1]
    return jnp.sqrt(half_perimeter**2 + 4 * overlap * (1 - overlap) * area) - half_perimeter


def gaussian_heatmap(
    cells: Int[Array, "objects 2"],
    radii: Float[Array, " objects"],
    labels: Int[Array, " objects"],
    valid: Bool[Array, " objects"],
    shape: tuple[int, ...],
) -> Float[Array, "height width classes"]:
    """1 at each object's x and y, and 0 beyond its whole radius. The higher of two bumps wins."""
    (height, width, classes), radii = shape, jnp.floor(radii)[:, None]

    def profile(axis: int, length: int) -> Float[Array, "objects length"]:
        distances = jnp.arange(length) - cells[:, axis, None]
        bump = jnp.exp(-0.5 * (6 * distances / (2 * radii + 1)) ** 2)
        return jnp.where(valid[:, None] & (abs(distances) <= radii), bump, 0)

    bumps = profile(1, height)[:, :, None] * profile(0, width)[:, None]
    return jnp.moveaxis(jnp.zeros((classes, height, width)).at[labels].max(bumps), 0, -1)


def heatmap_focal_loss(
    logits: Float[Array, "..."], heat: Float[Array, "..."], alpha: float = 2.0, beta: float = 4.0
) -> Float[Array, "..."]:
    """CornerNet's. Only a peak is positive, and a mistake beside one counts less."""
    log_p, log_not_p = jax.nn.log_sigmoid(logits), jax.nn.log_sigmoid(-logits)
    at_peaks = -jnp.exp(alpha * log_not_p) * log_p
    return jnp.where(
        heat >= 1, at_peaks, -((1 - heat) ** beta) * jnp.exp(alpha * log_p) * log_not_p
    )
