"""Colour jitter, as one matrix."""

import math
from dataclasses import dataclass

import numpy as np

from jaxdet.config import part
from jaxdet.data.transforms.pipeline import BuiltIn, Context, Rng, require_shares
from jaxdet.data.transforms.scene import Scene

_IDENTITY = np.eye(3)
_TO_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


@part
@dataclass(frozen=True)
class ColorJitter(BuiltIn):
    """Scales the first three by up to these shares, and turns the hue by up to this of a circle."""

    brightness: float = 0.2
    contrast: float = 0.2
    saturation: float = 0.4
    hue: float = 0.02
    name = "color"

    def __post_init__(self) -> None:
        require_shares(self, "brightness", "contrast", "saturation", "hue")

    def apply(self, scene: Scene, rng: Rng, context: Context) -> Scene:
        limits = self.brightness, self.contrast, self.saturation, self.hue
        brightness, contrast, saturation, hue = (1 + rng.uniform(-1, 1, 4) * limits).tolist()
        sine, cosine = math.sin(math.tau * hue), math.cos(math.tau * hue)
        turn = cosine * _IDENTITY + sine * _AROUND_GREY + (1 - cosine) / 3
        tint = np.eye(4)
        tint[:3, :3] = (
            brightness * contrast * (_TO_GREY + saturation * (_IDENTITY - _TO_GREY)) @ turn
        )
        tint[:3, 3] = 127.5 * (1 - contrast)
        layers = (
            layer._replace(tint=tint if layer.tint is None else tint @ layer.tint)
            for layer in scene.layers
        )
        return scene._replace(layers=tuple(layers))
