"""From a backbone's stages to a pyramid of one width."""

from abc import ABC, abstractmethod

import flax.linen as nn
from jaxtyping import Array, Float

from jaxdet.config import optional, part, require, require_positive
from jaxdet.layers.convolution import Conv
from jaxdet.layers.dense import Linear
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.norms import GroupNorm

_MAX_EXTRA_LEVELS = 8
_EXTENSIONS = ("level", "stage", "pool")


class SimplePyramid(nn.Module):
    """ViTDet's: of maps at one stride, doubles the first, keeps the second and pools the rest."""

    @nn.compact
    def __call__(self, maps: list[FeatureMap]) -> list[FeatureMap]:
        (first, *levels), (batch, height, width, channels) = maps, maps[0].values.shape
        require(
            first.stride % 2 == 0, f"A stride of {first.stride} cannot be halved for a pyramid."
        )
        quarters = Linear(4 * (channels // 2), name="enlarge")(first.values)
        fine = quarters.reshape(batch, height, width, 2, -1).swapaxes(2, 3)
        fine = fine.reshape(batch, 2 * height, 2 * width, -1)
        for index in range(1, len(levels)):
            levels[index:] = [x.halved() for x in levels[index:]]
        return [FeatureMap(fine, 2 * first.sizes, first.stride // 2), *levels]


class Neck(nn.Module, ABC):
    """Takes the backbone's last `stages`, and adds `extra` levels, each half as fine."""

    stages: int = 3
    extra: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "stages")
        fits = 0 <= self.extra <= _MAX_EXTRA_LEVELS
        require(fits, f"neck.extra must be from 0 to {_MAX_EXTRA_LEVELS}, not {self.extra}.")
        super().__post_init__()

    @abstractmethod
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        """Levels from fine to coarse."""

    @nn.nowrap
    def last(self, stages: list[FeatureMap]) -> list[FeatureMap]:
        message = f"neck.stages is {self.stages}, but the backbone has only {len(stages)}."
        require(self.stages <= len(stages), message)
        chosen = stages[-self.stages :]
        is_flat = len(chosen) > 1 and chosen[0].stride == chosen[-1].stride
        return SimplePyramid(name="pyramid")(chosen) if is_flat else chosen


@part
class Fpn(Neck):
    """A feature pyramid network, in which each level also receives the coarser ones.

    The first extra level is a convolution of the last "level" or of the backbone's last "stage",
    and each later one of the one before. To `extend` by "pool" is to take every other cell.
    """

    extra: int = 2
    extend: str = optional("level")

    def __post_init__(self) -> None:
        require(self.extend in _EXTENSIONS, f"neck.extend is one of {_EXTENSIONS}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        merged = [Conv(width, 1, name=f"lateral{i}")(x) for i, x in enumerate(self.last(stages))]
        for index in reversed(range(len(merged) - 1)):
            fine, coarse = merged[index : index + 2]
            merged[index] = fine.with_values(fine.values + enlarged(coarse, fine))
        levels = [Conv(width, 3, name=f"level{i}")(x) for i, x in enumerate(merged)]
        for index in range(self.extra):
            x = levels[-1]
            if self.extend == "pool":
                levels.append(x.with_values(x.values[:, ::2, ::2], stride=2))
            else:
                x = x.map(nn.relu) if index else stages[-1] if self.extend == "stage" else x
                levels.append(Conv(width, 3, 2, name=f"level{len(levels)}")(x))
        return levels


@part
class ChannelMapper(Neck):
    """Projects and normalises each stage, and leaves their mixing to a transformer."""

    extra: int = 1

    @nn.compact
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        def level(index: int, x: FeatureMap, size: int, stride: int) -> FeatureMap:
            conv = Conv(width, size, stride, nn.initializers.xavier_uniform(), name=f"level{index}")
            return GroupNorm(name=f"norm{index}")(conv(x))

        stages = self.last(stages)
        levels = [level(index, x, 1, 1) for index, x in enumerate(stages)]
        for index in range(self.extra):
            levels.append(level(len(levels), levels[-1] if index else stages[-1], 3, 2))
        return levels


def enlarged(coarse: FeatureMap, fine: FeatureMap) -> Float[Array, "batch height width channels"]:
    factor, (_, height, width, _) = coarse.stride // fine.stride, fine.values.shape
    return coarse.values.repeat(factor, axis=1).repeat(factor, axis=2)[:, :height, :width]
