"""Networks that turn images into feature maps."""

from jaxdet.backbones.base import Backbone
from jaxdet.backbones.resnet import ResNet, resnet18, resnet34, resnet50, resnet101
from jaxdet.backbones.tiny import TinyNet

__all__ = ["Backbone", "ResNet", "TinyNet", "resnet18", "resnet34", "resnet50", "resnet101"]
