"""DETR: End-to-End Object Detection with Transformers (Carion et al., 2020)."""

import flax.linen as nn
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.backbones import Backbone, resnet50
from jaxdet.config import optional, part, require_positive
from jaxdet.detector import Detector
from jaxdet.layers.dense import Linear
from jaxdet.layers.norms import LayerNorm
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer, check_sizes
from jaxdet.losses import SetLoss
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder, best_class
from jaxdet.models.explaining import explained
from jaxdet.models.heads import Heads
from jaxdet.models.querying.extras import Extended, TrainingQueries, extend
from jaxdet.structures import Detections, Explanation, Images, Losses, Targets


@part
class Detr(Detector):
    """Learned queries read the encoded image, and each names one object or none.

    The defaults are the paper's.
    """

    backbone: Backbone = resnet50()
    width: int = 256
    heads: int = 8
    hidden: int = 2048
    encoder_layers: int = 6
    decoder_layers: int = 6
    queries: int = 100
    dropout: float = 0.1
    criterion: SetLoss = SetLoss()
    decode: Decoder = best_class
    extras: tuple[TrainingQueries, ...] = optional(())

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "hidden", "decoder_layers", "queries")
        check_sizes(self.width, self.heads, self.dropout)
        super().__post_init__()

    def __call__(self, images: Images, train: bool = False) -> Predictions:
        """Every decoder layer's predictions, as [layers, batch, queries]."""
        return self._decoded(images, None, train)[0]

    @nn.compact
    def _decoded(
        self, images: Images, targets: Targets | None, train: bool
    ) -> tuple[Predictions, Extended]:
        sizes = self.heads, self.hidden, self.dropout
        encoder = Transformer(self.encoder_layers, *sizes, name="encoder")
        decoder = Transformer(self.decoder_layers, *sizes, name="decoder")
        heads = Heads(self.num_classes, self.criterion.needs_background, name="head")

        features = self.backbone(images)[-1]
        features = features.with_values(Linear(self.width, name="projection")(features.values))
        memory = encoder(Tokens.of(features), train=train)[-1]

        positions = self.param(
            "query_positions", nn.initializers.normal(1), (self.queries, self.width)
        )
        queries = Tokens(jnp.zeros((len(images.sizes), *positions.shape)), positions[None])
        extended = extend(self, self.extras, queries, targets if train else None, images.sizes)
        decoded = decoder(extended.tokens, memory, train=train)[1:]
        layers = jnp.stack([tokens.content for tokens in decoded])

        raw = heads(LayerNorm(name="decoder_norm")(layers))
        boxes = ops.cxcywh_to_xyxy(nn.sigmoid(raw.boxes)) * ops.extent(images.sizes)
        return raw._replace(boxes=boxes), extended

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        layers, extended = self._decoded(images, targets, train)
        return extended.losses(self.criterion, layers, targets, images.sizes)

    def detect(self, images: Images) -> Detections:
        return self.decode(self(images).layer(-1))

    def explain(self, images: Images) -> Explanation:
        return explained(self, self(images), "decoder", self.decoder_layers, "cross_attention")
