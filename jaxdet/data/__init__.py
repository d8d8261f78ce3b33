"""Datasets, from annotation files to padded batches. NumPy only."""

from jaxdet.data.dataset import Category, Dataset, Split
from jaxdet.data.readers import open_dataset
from jaxdet.data.record import Record
from jaxdet.data.sizing import Sizing
from jaxdet.data.transforms import RandomCrop, RandomFlip, RandomResize, Sample, Transform

__all__ = [
    "Category",
    "Dataset",
    "RandomCrop",
    "RandomFlip",
    "RandomResize",
    "Record",
    "Sample",
    "Sizing",
    "Split",
    "Transform",
    "open_dataset",
]
