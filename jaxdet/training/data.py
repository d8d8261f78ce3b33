"""A dataset made ready for training, which any number of runs can share."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from jaxdet.config import require
from jaxdet.data import Dataset, Sizing
from jaxdet.data.record import Record, have_masks
from jaxdet.data.samples import Samples
from jaxdet.structures import Needs
from jaxdet.terminal import note


class TrainingData:
    def __init__(self, dataset: Dataset) -> None:
        source, self.classes = dataset.source, dataset.classes
        require(bool(self.classes), f"{source} has no classes. Annotate some objects first.")
        self._dataset, splits = dataset, dataset.for_training().splits
        self._splits = {name: splits[name] for name in ("train", "val")}
        for name, split in self._splits.items():
            require(bool(split.records), f"{source}: the {name} split has no images. Add some.")
            split.verify()
            note(f"{name}: {split.summary()}")
        train, val = self._splits.values()
        if not train.without(val).records:
            note("All training images are validation images too, so AP measures overfitting.")
        elif "val" in dataset.splits and train is not dataset.splits.get("train", train):
            note("Images that the train and val splits share are not trained on.")
        dataset.note_origin()
        for what, count in dataset.left_out.items():
            note(f"Left out: {count} {what}.")
        self.samples = lru_cache(maxsize=len(self._splits))(self._samples)

    @property
    def records(self) -> Sequence[Record]:
        """Those to train on."""
        return self._splits["train"].records

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: split.fingerprint for name, split in self._splits.items()}

    def describe(self) -> dict[str, Any]:
        """What a run folder records of its data."""
        val = self._splits["val"]
        was_held_out = val is not self._dataset.splits.get("val")
        return {
            "fingerprint": self._dataset.fingerprint,
            "splits": self.fingerprints,
            "held_out": [record.file_name for record in val.records if was_held_out],
        }

    def _samples(self, split: str, sizing: Sizing, needs: Needs) -> Samples:
        records = self._splits[split].records
        require(
            not needs.masks or split != "train" or have_masks(records),
            f"The model learns masks, and {self._dataset.source} has none. Give COCO segmentations "
            "or YOLO polygons, or set model.masks=None.",
        )
        return Samples(records, sizing, needs=needs)
