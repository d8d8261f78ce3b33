"""What passes through a transformer."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdet.layers.features import FeatureMap, for_each_cell, join_levels
from jaxdet.layers.positions import cell_grid, sine_positions

Vectors = Float[Array, "batch tokens width"]


class Pyramid(NamedTuple):
    """Each level's height and width, and the share of its width and height that is image."""

    shapes: tuple[tuple[int, int], ...]
    filled: Float[Array, "batch levels 2"]


class Tokens(NamedTuple):
    """Tokens that form a `pyramid` are sampled by deformable attention, around `references`.

    A reference is a point, or a box's centre and size, in fractions of the unpadded image.
    Where not all may attend to each other, `visible` says which keys each query has.
    """

    content: Vectors
    positions: Vectors
    valid: Bool[Array, "batch tokens"] | None = None
    references: Float[Array, "batch tokens 2_or_4"] | None = None
    pyramid: Pyramid | None = None
    visible: Bool[Array, "batch tokens tokens"] | None = None

    @classmethod
    def of(cls, features: FeatureMap, within: float = 1.0) -> Tokens:
        """Each token refers to the centre of its own cell."""
        arrays = features.values, sine_positions(features, within), features.valid
        content, positions, valid = (join_levels([array]) for array in arrays)
        return cls(content, positions, valid, _centres([features]))

    @classmethod
    def of_levels(
        cls, levels: Sequence[FeatureMap], level_positions: Float[Array, "levels width"]
    ) -> Tokens:
        shapes = tuple((x.values.shape[1], x.values.shape[2]) for x in levels)
        sizes = jnp.stack([x.sizes for x in levels], axis=1)
        pyramid = Pyramid(shapes, (sizes / jnp.array(shapes))[..., ::-1])
        positions = join_levels([sine_positions(x, within=0.5) for x in levels])
        return cls(
            join_levels([x.values for x in levels]),
            positions + for_each_cell(level_positions, shapes),
            join_levels([x.valid for x in levels]),
            _centres(levels),
            pyramid,
        )


def _centres(levels: Sequence[FeatureMap]) -> Float[Array, "batch tokens 2"]:
    return join_levels([cell_grid(x) / x.sizes[:, None, None, ::-1] for x in levels])
