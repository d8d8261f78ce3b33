"""Datasets, from annotation files to padded batches. No JAX."""

from jaxdet.data.dataset import Category, Dataset, Split
from jaxdet.data.export import write_coco
from jaxdet.data.readers import DataLike, Sequences, open_dataset
from jaxdet.data.record import Record
from jaxdet.data.sizing import Sizing
from jaxdet.data.statistics import survey
from jaxdet.data.transforms import (
    ColorJitter,
    CopyPaste,
    DetrMultiScale,
    IouCrop,
    LargeScaleJitter,
    MixUp,
    Mosaic,
    OneOf,
    RandomCrop,
    RandomFlip,
    RandomResize,
    Sample,
    Sometimes,
    Transform,
    Until,
    ZoomOut,
)
from jaxdet.data.transforms.pipeline import MaskedSample

__all__ = [
    "Category",
    "ColorJitter",
    "CopyPaste",
    "DataLike",
    "Dataset",
    "DetrMultiScale",
    "IouCrop",
    "LargeScaleJitter",
    "MaskedSample",
    "MixUp",
    "Mosaic",
    "OneOf",
    "RandomCrop",
    "RandomFlip",
    "RandomResize",
    "Record",
    "Sample",
    "Sequences",
    "Sizing",
    "Sometimes",
    "Split",
    "Transform",
    "Until",
    "ZoomOut",
    "open_dataset",
    "survey",
    "write_coco",
]
