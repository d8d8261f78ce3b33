"""Augmentation. A transform is any function of a sample and a random generator.

Transforms receive the image at its evaluation size, and their settings are relative to it, so
`image_size` scales them all.
"""

from jaxdet.data.transforms.color import ColorJitter
from jaxdet.data.transforms.control import OneOf, Sometimes, Until
from jaxdet.data.transforms.geometry import (
    DetrMultiScale,
    IouCrop,
    LargeScaleJitter,
    RandomCrop,
    RandomFlip,
    RandomResize,
    ZoomOut,
)
from jaxdet.data.transforms.mixing import CopyPaste, MixUp, Mosaic
from jaxdet.data.transforms.pipeline import Sample, Transform

__all__ = [
    "ColorJitter",
    "CopyPaste",
    "DetrMultiScale",
    "IouCrop",
    "LargeScaleJitter",
    "MixUp",
    "Mosaic",
    "OneOf",
    "RandomCrop",
    "RandomFlip",
    "RandomResize",
    "Sample",
    "Sometimes",
    "Transform",
    "Until",
    "ZoomOut",
]
