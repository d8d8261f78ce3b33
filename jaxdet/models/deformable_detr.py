"""Deformable DETR (Zhu et al., 2021), and two descendants that differ from it only in their parts:
DINO (Zhang et al., 2023) and RT-DETR (Zhao et al., 2024).
"""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp

from jaxdet.backbones import Backbone, ChannelMapper, HybridEncoder, Neck, ResNetD, resnet50
from jaxdet.config import override, part, require_positive
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer, check_sizes
from jaxdet.losses import focal_set_loss, varifocal_set_loss
from jaxdet.models.decoding import TopK
from jaxdet.models.querying.base import QueryDetector
from jaxdet.models.querying.denoising import ContrastiveDenoising
from jaxdet.models.querying.queries import EncoderQueries, MixedQueries
from jaxdet.models.querying.readout import Layer, SeparateBoxHeads, SharedBoxHeads
from jaxdet.structures import Images


@part
class DeformableDetr(QueryDetector):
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
    dropout: float = 0.1

    def __post_init__(self) -> None:
        require_positive(self, "width", "heads", "points", "hidden")
        check_sizes(self.width, self.heads, self.dropout)
        super().__post_init__()

    @nn.nowrap
    def encode(self, images: Images, train: bool) -> tuple[Tokens, list[Layer]]:
        sizes = self.heads, self.hidden, self.dropout, self.points
        encoder = Transformer(self.encoder_layers, *sizes, name="encoder")
        decoder = Transformer(self.decoder_layers, *sizes, name="decoder")

        levels = self.neck(self.backbone(images), self.width)
        level_positions = jnp.zeros((len(levels), self.width))  # which only an encoder reads
        if self.encoder_layers:
            level_positions = self.param(
                "level_positions", nn.initializers.normal(1), level_positions.shape
            )
        memory = encoder(Tokens.of_levels(levels, level_positions), train=train)[-1]
        return memory, [partial(layer, memory=memory, train=train) for layer in decoder.stack]


@part
def dino() -> DeformableDetr:
    return DeformableDetr(
        hidden=2048,
        dropout=0.0,
        queries=MixedQueries(),
        readout=SharedBoxHeads(),
        extras=(ContrastiveDenoising(),),
        criterion=override(focal_set_loss(), {"losses.class.weight": 1}),
        decode=TopK(300),
    )


@part
def rt_detr() -> DeformableDetr:
    """Its neck is its encoder. The varifocal loss makes the choice of queries aware of IoU."""
    return DeformableDetr(
        backbone=ResNetD(),
        neck=HybridEncoder(),
        encoder_layers=0,
        dropout=0.0,
        queries=EncoderQueries(),
        readout=SeparateBoxHeads(),
        extras=(ContrastiveDenoising(),),
        criterion=varifocal_set_loss(),
        decode=TopK(300),
    )
