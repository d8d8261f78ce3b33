"""DN-DETR: Accelerate DETR Training by Introducing Query DeNoising (Li et al., 2022)."""

from functools import partial

import flax.linen as nn

from jaxdet.backbones import Backbone, Neck, resnet50
from jaxdet.config import override, part, require_positive
from jaxdet.layers.conditional import ConditionalDecoder
from jaxdet.layers.dense import Linear
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer, check_sizes
from jaxdet.losses import SetLoss, focal_set_loss
from jaxdet.models.decoding import Decoder, TopK
from jaxdet.models.querying.base import QueryDetector
from jaxdet.models.querying.denoising import Denoising
from jaxdet.models.querying.extras import TrainingQueries
from jaxdet.models.querying.queries import LearnedAnchors, Queries
from jaxdet.models.querying.readout import Layer, Readout, SharedBoxHeads
from jaxdet.structures import Images


@part
class DnDetr(QueryDetector):
    """DETR whose queries are boxes, which steer its attention. Without `extras` it is DAB-DETR.

    It reads the backbone's last stage or, given a `neck`, that neck's finest level.
    """

    backbone: Backbone = resnet50()
    neck: Neck | None = None
    width: int = 256
    heads: int = 8
    hidden: int = 2048
    encoder_layers: int = 6
    dropout: float = 0.0
    queries: Queries = LearnedAnchors()
    readout: Readout = SharedBoxHeads()
    extras: tuple[TrainingQueries, ...] = (Denoising(),)
    criterion: SetLoss = override(focal_set_loss(), {"losses.class.weight": 1})
    decode: Decoder = TopK(300)

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "hidden")
        check_sizes(self.width, self.heads, self.dropout)
        super().__post_init__()

    @nn.nowrap
    def encode(self, images: Images, train: bool) -> tuple[Tokens, list[Layer]]:
        sizes = self.heads, self.hidden, self.dropout
        encoder = Transformer(self.encoder_layers, *sizes, name="encoder")
        decoder = ConditionalDecoder(self.decoder_layers, self.width, *sizes, name="decoder")

        stages = self.backbone(images)
        features = self.neck(stages, self.width)[0] if self.neck else stages[-1]
        features = features.with_values(Linear(self.width, name="projection")(features.values))
        memory = encoder(Tokens.of(features, within=0.5), train=train)[-1]
        read = partial(decoder.layer, memory=memory, train=train)
        return memory, [partial(read, index) for index in range(self.decoder_layers)]
