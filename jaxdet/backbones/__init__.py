"""Networks that turn images into feature maps, and necks that make pyramids of them."""

from jaxdet.backbones.aggregation import PathAggregation
from jaxdet.backbones.base import Backbone
from jaxdet.backbones.clip import ClipText, ClipVision
from jaxdet.backbones.csp import CspNet, CspPan
from jaxdet.backbones.extras import Extras, VggExtras
from jaxdet.backbones.hourglass import Hourglass
from jaxdet.backbones.hybrid import HybridEncoder
from jaxdet.backbones.necks import ChannelMapper, Fpn, Neck
from jaxdet.backbones.resnet import ResNet, ResNetD, resnet18, resnet34, resnet50, resnet101
from jaxdet.backbones.tiny import TinyNet
from jaxdet.backbones.upsampling import Upsampling
from jaxdet.backbones.vgg import Vgg
from jaxdet.backbones.vit import VisionTransformer, dinov2_base, dinov2_small
from jaxdet.layers.norms import BatchNorm

__all__ = [
    "Backbone",
    "BatchNorm",
    "ChannelMapper",
    "ClipText",
    "ClipVision",
    "CspNet",
    "CspPan",
    "Extras",
    "Fpn",
    "Hourglass",
    "HybridEncoder",
    "Neck",
    "PathAggregation",
    "ResNet",
    "ResNetD",
    "TinyNet",
    "Upsampling",
    "Vgg",
    "VggExtras",
    "VisionTransformer",
    "dinov2_base",
    "dinov2_small",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
]
