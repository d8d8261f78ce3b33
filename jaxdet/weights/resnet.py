"""ImageNet ResNets, as timm and torchvision name them and as transformers does."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdet.backbones import ResNet
from jaxdet.weights.checking import check_settings
from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules, rename

# Settings that change what the network computes, but none of its tensors.
_SUPPORTED = {
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
    "hidden_act": "relu",
}


def _transformers_path(match: re.Match[str]) -> str:
    stage, block, conv, kind = match.groups()
    part = "shortcut" if conv is None else f"conv{int(conv) + 1}"
    return f"backbone/stage{int(stage) + 1}_{block}/{part}" + "/norm" * (kind == "normalization")


_TRANSFORMERS_BLOCK = r"encoder\.stages\.(\d+)\.layers\.(\d+)\.(?:layer\.(\d+)|shortcut)"
_RULES: Rules = [
    (r"(conv1|embedder\.embedder\.convolution)", "backbone/stem"),
    (r"(bn1|embedder\.embedder\.normalization)", "backbone/stem/norm"),
    (r"layer(\d)\.(\d+)\.conv(\d)", r"backbone/stage\1_\2/conv\3"),
    (r"layer(\d)\.(\d+)\.bn(\d)", r"backbone/stage\1_\2/conv\3/norm"),
    (r"layer(\d)\.(\d+)\.downsample\.0", r"backbone/stage\1_\2/shortcut"),
    (r"layer(\d)\.(\d+)\.downsample\.1", r"backbone/stage\1_\2/shortcut/norm"),
    (_TRANSFORMERS_BLOCK + r"\.(convolution|normalization)", _transformers_path),
    (r"(fc|classifier\.1)", ""),
]


def rules(prefix: str) -> Rules:
    return [(prefix + pattern, path) for pattern, path in _RULES]


def convert(files: Download) -> Pretrained:
    check_settings(files.config, _SUPPORTED, files.source)
    return Pretrained(files.source, rename(files.tensors(), rules(r"(?:resnet\.)?"), files.source))


def architecture(
    variables: Mapping[str, np.ndarray], config: Mapping[str, Any], source: str
) -> ResNet:
    """The ResNet that these variables belong to."""
    check_settings(config, _SUPPORTED, source)
    depths: list[int] = []
    widths: list[int] = []
    while (first := f"params/backbone/stage{len(depths) + 1}_0/conv1/kernel") in variables:
        blocks = first.replace("_0/", r"_\d+/")
        depths.append(sum(bool(re.fullmatch(blocks, path)) for path in variables))
        widths.append(variables[first].shape[-1])
    bottleneck = "params/backbone/stage1_0/conv3/kernel" in variables
    return ResNet(depths=tuple(depths), widths=tuple(widths), bottleneck=bottleneck)
