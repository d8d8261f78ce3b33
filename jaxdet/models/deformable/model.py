"""Deformable DETR: Deformable Transformers for End-to-End Object Detection (Zhu et al., 2021)."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.backbones import Backbone, ChannelMapper, Neck, resnet50
from jaxdet.config import part, require_positive
from jaxdet.detector import Detector
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer, check_sizes
from jaxdet.losses import SetLoss, focal_set_loss
from jaxdet.losses.scoring import as_needed
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder, TopK
from jaxdet.models.deformable.queries import LearnedQueries, Queries
from jaxdet.models.deformable.readout import Layer, Readout, SharedHeads
from jaxdet.models.heads import Heads
from jaxdet.structures import Detections, Images, Losses, Targets


@part
class DeformableDetr(Detector):
    """DETR on a pyramid, which attention samples at a few points instead of reading it all.

    The defaults are the paper's plain model. `RefiningHeads` add iterative box refinement, and
    `Proposals` then make it two-stage.
    """

    backbone: Backbone = resnet50()
    neck: Neck = ChannelMapper()
    width: int = 256
    heads: int = 8
    points: int = 4
    hidden: int = 1024
    encoder_layers: int = 6
    decoder_layers: int = 6
    dropout: float = 0.1
    queries: Queries = LearnedQueries()
    readout: Readout = SharedHeads()
    criterion: SetLoss = focal_set_loss()
    decode: Decoder = TopK()

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "points", "hidden", "decoder_layers")
        check_sizes(self.width, self.heads, self.dropout)
        super().__post_init__()

    @nn.compact
    def __call__(
        self, images: Images, train: bool = False
    ) -> tuple[Predictions, Predictions | None]:
        """The decoder's predictions, as [layers, batch, queries], and any proposals alike."""
        sizes = self.heads, self.hidden, self.dropout, self.points
        encoder = Transformer(self.encoder_layers, *sizes, name="encoder")
        decoder = Transformer(self.decoder_layers, *sizes, name="decoder")

        levels = self.neck(self.backbone(images), self.width)
        level_positions = self.param(
            "level_positions", nn.initializers.normal(1), (len(levels), self.width)
        )
        memory = encoder(Tokens.of_levels(levels, level_positions), train=train)[-1]
        queries, proposals = self.queries(memory)

        layers: list[Layer] = [
            partial(layer, memory=memory, train=train) for layer in decoder.stack
        ]
        heads = partial(Heads, self.num_classes, self.criterion.needs_background)
        predictions = _stacked(self.readout(queries, layers, heads), images)
        return predictions, proposals and _stacked([proposals], images)

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        layers, proposals = self(images, train)
        losses = self.criterion(layers, targets, images.sizes)
        if proposals is None:
            return losses
        if (matches := losses.matches) is not None:
            # A query's index is only its rank. It stays the same query while its token does.
            tokens = jnp.take_along_axis(self.queries.origins(proposals.layer(0)), matches, axis=1)
            losses = losses._replace(matches=jnp.where(matches < 0, -1, tokens))
        proposals = as_needed(proposals, self.criterion.losses)
        objects = targets._replace(labels=jnp.zeros_like(targets.labels))
        return losses.including("proposal", self.criterion(proposals, objects, images.sizes))

    def detect(self, images: Images) -> Detections:
        return self.decode(self(images)[0].layer(-1))


def _stacked(layers: list[Predictions], images: Images) -> Predictions:
    stacked = jax.tree.map(lambda *each: jnp.stack(each), *layers)
    return stacked._replace(boxes=ops.cxcywh_to_xyxy(stacked.boxes) * ops.extent(images.sizes))
