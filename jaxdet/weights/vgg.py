"""ImageNet's VGG-16, as timm and torchvision name it."""

from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules, rename

# Each convolution's place among the ReLUs and pools, stage by stage.
_PLACES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


def rules(prefix: str) -> Rules:
    return [
        (rf"{prefix}\.{place}", f"backbone/stage{stage}_{index}")
        for stage, places in enumerate(_PLACES, 1)
        for index, place in enumerate(places)
    ]


def convert(files: Download) -> Pretrained:
    known = [*rules("features"), (r"(pre_logits|head)\..*", "")]
    return Pretrained(files.source, rename(files.tensors(), known, files.source))
