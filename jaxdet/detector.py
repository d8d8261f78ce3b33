"""The one contract between a model and everything that trains, scores or runs it."""

from abc import ABC, abstractmethod

import flax.linen as nn

from jaxdet.structures import Detections, Explanation, Images, Losses, Needs, Targets


class Detector(nn.Module, ABC, kw_only=True):
    """A Flax module that owns its loss and its decoding.

    Training sets `num_classes` from the data. Weights that depend on the classes belong in modules
    whose names end in `classifier`, which fine-tuning replaces.
    """

    num_classes: int = 0

    @property
    def needs(self) -> Needs:
        """Only what a model asks for is read, augmented and sent to it."""
        return Needs()

    @abstractmethod
    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        """Sums over this device's batch, with no collectives."""

    @abstractmethod
    def detect(self, images: Images) -> Detections:
        """Each image's detections, which must not depend on the rest of the batch."""

    def explain(self, images: Images) -> Explanation | None:
        """What each query finds and where it looks, if there are queries. `GLANCES` is mutable."""
        return None
