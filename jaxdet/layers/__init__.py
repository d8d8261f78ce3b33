"""Network building blocks that families share."""

from jaxdet.layers.attention import Attention, DeformableAttention
from jaxdet.layers.convolution import Conv, ConvNorm
from jaxdet.layers.dense import Linear, Mlp
from jaxdet.layers.features import FeatureMap, join_levels
from jaxdet.layers.norms import BatchNorm, FrozenBatchNorm, GroupNorm
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer

__all__ = [
    "Attention",
    "BatchNorm",
    "Conv",
    "ConvNorm",
    "DeformableAttention",
    "FeatureMap",
    "FrozenBatchNorm",
    "GroupNorm",
    "Linear",
    "Mlp",
    "Tokens",
    "Transformer",
    "join_levels",
]
