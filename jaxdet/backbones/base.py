"""What every backbone does."""

from abc import ABC, abstractmethod

import flax.linen as nn

from jaxdet.layers.features import FeatureMap
from jaxdet.structures import Images


class Backbone(nn.Module, ABC):
    @abstractmethod
    def __call__(self, images: Images) -> list[FeatureMap]:
        """Feature maps from fine to coarse."""
