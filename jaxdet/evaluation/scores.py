"""What a protocol gives."""

from dataclasses import dataclass
from typing import Any

TITLES = {
    "coco": "COCO",
    "voc07": "VOC 2007 (11-point)",
    "voc12": "VOC 2012 (all-point)",
    "lvis": "LVIS",
    "openimages": "Open Images",
}


@dataclass(frozen=True)
class Scores:
    """Figures from 0 to 1. None means undefined: there was no truth of that size or class.

    Without an `iou`, AP is a mean over ten. Without `max_detections`, all count.
    """

    figures: dict[str, float | None]
    per_class: dict[str, float | None]
    images: int
    protocol: str
    iou: float | None
    max_detections: int | None

    def __getitem__(self, figure: str) -> float | None:
        return self.figures[figure]

    @property
    def method(self) -> str:
        iou = f"IoU {self.iou:g}" if self.iou else "IoU 0.5 to 0.95"
        unit = "an image" if self.protocol == "lvis" else "an image and class"
        limit = f", at most {self.max_detections} detections {unit}" * bool(self.max_detections)
        return f"{TITLES[self.protocol]} protocol, {iou}{limit}, {self.images} images"

    def to_json(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            **self.figures,
            "per_class": self.per_class,
            "images": self.images,
            "iou": self.iou,
            "max_detections": self.max_detections,
        }
