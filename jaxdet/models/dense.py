"""The path from every location's prediction to losses and detections."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from jaxtyping import Array, Int

from jaxdet.detector import Detector
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder
from jaxdet.structures import Detections, Images, Losses, Targets

Criterion = Callable[[Predictions, Targets, Int[Array, "batch 2"]], Losses]


class DenseDetector(Detector):
    if TYPE_CHECKING:  # each family declares these among its own fields

        @property
        def criterion(self) -> Criterion: ...

        @property
        def decode(self) -> Decoder: ...

    @abstractmethod
    def __call__(self, images: Images) -> Predictions:
        """Every location's prediction, as [layers, batch, locations]. The last layer detects."""

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        return self.criterion(self(images), targets, images.sizes)

    def detect(self, images: Images) -> Detections:
        return self.decode(self(images).layer(-1).within(images.sizes))
