"""DETR without a decoder, which converges far sooner from scratch."""

import flax.linen as nn
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.backbones import Backbone, TinyNet
from jaxdet.config import part, require_positive
from jaxdet.detector import Detector
from jaxdet.layers.dense import Linear
from jaxdet.layers.positions import cell_grid
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer, check_sizes
from jaxdet.losses import SetLoss, focal_set_loss
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder, TopK
from jaxdet.models.explaining import explained
from jaxdet.models.heads import Heads
from jaxdet.structures import Detections, Explanation, Images, Losses, Targets


@part
class EncoderDetr(Detector):
    """Each image token is a query for an object near it; self-attention removes duplicates.

    DETR's queries must first learn where to look. These start in the right place.
    """

    backbone: Backbone = TinyNet()
    width: int = 96
    heads: int = 4
    hidden: int = 192
    encoder_layers: int = 2
    dropout: float = 0.0
    criterion: SetLoss = focal_set_loss()
    decode: Decoder = TopK()

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "hidden", "encoder_layers")
        check_sizes(self.width, self.heads, self.dropout)
        super().__post_init__()

    @nn.compact
    def __call__(self, images: Images, train: bool = False) -> Predictions:
        """Every encoder layer's predictions, as [layers, batch, tokens]."""
        encoder = Transformer(
            self.encoder_layers, self.heads, self.hidden, self.dropout, name="encoder"
        )
        heads = Heads(self.num_classes, self.criterion.needs_background, name="head")

        features = self.backbone(images)[-1]
        features = features.with_values(Linear(self.width, name="projection")(features.values))
        tokens = Tokens.of(features)
        raw = heads(jnp.stack([layer.content for layer in encoder(tokens, train=train)[1:]]))

        centres = cell_grid(features).reshape(-1, 2) * features.stride
        anchors = jnp.concatenate([centres - features.stride, centres + features.stride], axis=-1)
        boxes = ops.decode_deltas(raw.boxes, anchors, stds=(0.25, 0.25, 0.5, 0.5))
        valid = jnp.broadcast_to(features.valid.reshape(tokens.content.shape[:2]), boxes.shape[:-1])
        return raw._replace(boxes=boxes, valid=valid)

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        return self.criterion(self(images, train), targets, images.sizes)

    def detect(self, images: Images) -> Detections:
        return self.decode(self(images).layer(-1))

    def explain(self, images: Images) -> Explanation:
        return explained(self, self(images), "encoder", self.encoder_layers, "self_attention")
