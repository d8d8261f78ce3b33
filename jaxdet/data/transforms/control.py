"""Transforms that decide whether others run."""

from dataclasses import dataclass

from jaxdet.config import part, require
from jaxdet.data.transforms.mixing import Mosaic
from jaxdet.data.transforms.pipeline import (
    BuiltIn,
    Context,
    Rng,
    Transform,
    apply_all,
    most_objects,
    require_shares,
)
from jaxdet.data.transforms.scene import Scene


@dataclass(frozen=True)
class _Group(BuiltIn):
    transforms: tuple[Transform, ...]

    def __post_init__(self) -> None:
        given = self.transforms
        listed = tuple(given) if isinstance(given, tuple | list) else (given,)
        is_valid = bool(listed) and all(map(callable, listed))
        require(is_valid, f"{type(self).__name__} takes one or more transforms, not {given}.")
        object.__setattr__(self, "transforms", listed)

    def most_objects(self, before: int) -> int:
        return most_objects(self.transforms, before)


@part
@dataclass(frozen=True)
class Until(_Group):
    """Runs its transforms until this share of training is done."""

    transforms: tuple[Transform, ...] = (Mosaic(),)
    progress: float = 0.9
    name = "until"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shares(self, "progress")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        is_on = context.progress < self.progress
        return apply_all(self.transforms, scene, rng, context) if is_on else scene


@part
@dataclass(frozen=True)
class Sometimes(_Group):
    """Runs all its transforms, or none."""

    probability: float = 0.5
    name = "sometimes"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shares(self, "probability")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        is_on = rng.random() < self.probability
        return apply_all(self.transforms, scene, rng, context) if is_on else scene


@part
@dataclass(frozen=True)
class OneOf(_Group):
    """Runs one of its transforms, each as often as the others."""

    name = "one_of"

    def most_objects(self, before: int) -> int:
        return max(most_objects([transform], before) for transform in self.transforms)

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        chosen = self.transforms[rng.integers(len(self.transforms))]
        return apply_all([chosen], scene, rng, context)
