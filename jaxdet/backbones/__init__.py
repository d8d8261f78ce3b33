"""Networks that turn images into feature maps, and necks that make pyramids of them."""

from jaxdet.backbones.base import Backbone
from jaxdet.backbones.necks import ChannelMapper, Fpn, Neck
from jaxdet.backbones.resnet import ResNet, resnet18, resnet34, resnet50, resnet101
from jaxdet.backbones.tiny import TinyNet
from jaxdet.layers.norms import BatchNorm

__all__ = [
    "Backbone",
    "BatchNorm",
    "ChannelMapper",
    "Fpn",
    "Neck",
    "ResNet",
    "TinyNet",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
]
