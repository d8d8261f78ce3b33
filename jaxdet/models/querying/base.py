"""The path from encoded tokens to losses and detections, for any queries, layers and readout."""

from abc import abstractmethod
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.config import optional, require
from jaxdet.detector import Detector
from jaxdet.layers.tokens import Tokens
from jaxdet.losses import SetLoss, focal_set_loss
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder, TopK
from jaxdet.models.explaining import explained
from jaxdet.models.heads import Heads
from jaxdet.models.querying.extras import Extended, TrainingQueries, extend
from jaxdet.models.querying.queries import LearnedQueries, Queries, Start
from jaxdet.models.querying.readout import Layer, Readout, SharedHeads
from jaxdet.structures import Detections, Explanation, Images, Losses, Targets


class _Decoded(NamedTuple):
    layers: Predictions
    proposals: Predictions | None
    start: Start
    extended: Extended


class QueryDetector(Detector, kw_only=True):
    """With `inference_layers`, only that many of the decoder's layers run to detect."""

    decoder_layers: int = 6
    queries: Queries = LearnedQueries()
    readout: Readout = SharedHeads()
    criterion: SetLoss = focal_set_loss()
    decode: Decoder = TopK()
    extras: tuple[TrainingQueries, ...] = optional(())
    inference_layers: int | None = optional()

    def __post_init__(self) -> None:
        used = self.decoder_layers if self.inference_layers is None else self.inference_layers
        require(self.decoder_layers > 0, f"decoder_layers must be above 0, not {used}.")
        require(
            0 < used <= self.decoder_layers,
            f"inference_layers must be from 1 to decoder_layers, not {used}.",
        )
        super().__post_init__()

    @abstractmethod
    def encode(self, images: Images, train: bool) -> tuple[Tokens, list[Layer]]:
        """The image's tokens, and the decoder's layers that read them."""

    def __call__(
        self, images: Images, train: bool = False
    ) -> tuple[Predictions, Predictions | None]:
        """The decoder's predictions, as [layers, batch, queries], and any proposals alike."""
        return self._decoded(images, None, train)[:2]

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        layers, proposals, start, extended = self._decoded(images, targets, train)
        losses = extended.losses(self.criterion, layers, targets, images.sizes)
        if proposals is None:
            return losses
        if (matches := losses.matches) is not None and start.origins is not None:
            # A query's index is only its rank. It stays the same query while its token does.
            tokens = jnp.take_along_axis(start.origins, matches, axis=1)
            losses = losses._replace(matches=jnp.where(matches < 0, -1, tokens))
        first_stage = self.queries.losses(self.criterion, proposals, targets, images.sizes)
        return losses.including("proposal", first_stage)

    def detect(self, images: Images) -> Detections:
        return self.decode(self(images)[0].layer((self.inference_layers or 0) - 1))

    def explain(self, images: Images) -> Explanation:
        layers = self.inference_layers or self.decoder_layers
        return explained(self, self(images)[0], "decoder", layers, "cross_attention")

    @nn.compact
    def _decoded(self, images: Images, targets: Targets | None, train: bool) -> _Decoded:
        memory, layers = self.encode(images, train)
        heads = partial(Heads, self.num_classes, self.criterion.needs_background)
        start = self.queries(memory, heads)
        extended = extend(self, self.extras, start.tokens, targets if train else None, images.sizes)
        predictions = _stacked(self.readout(extended.tokens, layers, heads), images)
        proposals = start.proposals and _stacked([start.proposals], images)
        return _Decoded(predictions, proposals, start, extended)


def _stacked(layers: list[Predictions], images: Images) -> Predictions:
    stacked = jax.tree.map(lambda *each: jnp.stack(each), *layers)
    return stacked._replace(boxes=ops.cxcywh_to_xyxy(stacked.boxes) * ops.extent(images.sizes))
