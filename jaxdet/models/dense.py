"""The path from every location's prediction to losses and detections."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from jaxdet import ops
from jaxdet.detector import Detector
from jaxdet.losses import DenseLoss, SetLoss
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder
from jaxdet.structures import Detections, Images, Losses, Targets


class DenseDetector(Detector):
    if TYPE_CHECKING:  # each family declares these among its own fields

        @property
        def criterion(self) -> DenseLoss | SetLoss: ...

        @property
        def decode(self) -> Decoder: ...

    @abstractmethod
    def __call__(self, images: Images) -> Predictions:
        """Every location's prediction, as [1, batch, locations]."""

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        return self.criterion(self(images), targets, images.sizes)

    def detect(self, images: Images) -> Detections:
        found = self(images).layer(0)
        return self.decode(found._replace(boxes=found.boxes.clip(0, ops.extent(images.sizes))))
