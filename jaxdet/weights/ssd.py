"""torchvision's SSD300 on VGG-16."""

from collections.abc import Mapping

import numpy as np
from flax.traverse_util import unflatten_dict

from jaxdet.backbones import Vgg
from jaxdet.models import Ssd
from jaxdet.structures import Variables
from jaxdet.weights import fpn, vgg
from jaxdet.weights.renaming import Rules, rename

_RULES: Rules = [
    *vgg.rules(r"backbone\.features"),
    (r"backbone\.extra\.0\.([135])", lambda match: f"backbone/stage5_{int(match[1]) // 2}"),
    (r"backbone\.extra\.0\.7\.1", "neck/dilated"),
    (r"backbone\.extra\.0\.7\.3", "neck/mixing"),
    (r"backbone\.extra\.(\d)\.([02])", lambda m: f"neck/extra{int(m[1]) - 1}_{int(m[2]) // 2}"),
    (r"head\.classification_head\.module_list\.(\d)", r"head\1/classifier"),
    (r"head\.regression_head\.module_list\.(\d)", r"head\1/box"),
]


def from_torchvision(tensors: Mapping[str, np.ndarray]) -> tuple[Ssd, Variables]:
    """The model of a state dict. Labels are one lower than torchvision's, whose 0 is background."""
    tensors = dict(tensors)
    length = tensors.pop("backbone.scale_weight")
    variables = rename(tensors, _RULES, fpn.SOURCE) | {"params/neck/length0": length}
    dilated = variables["params/neck/dilated/kernel"]
    variables["params/neck/dilated/kernel"] = dilated.reshape(1, 1, -1, dilated.shape[-1])
    classifier, box = (variables[f"params/head0/{name}/bias"] for name in ("classifier", "box"))
    logits = 4 * len(classifier) // len(box)
    for path, x in variables.items():
        if "/classifier/" in path:
            by_anchor = x.reshape(*x.shape[:-1], -1, logits)
            variables[path] = np.roll(by_anchor, -1, axis=-1).reshape(x.shape)
    backbone = Vgg(mean=(0.48235, 0.45882, 0.40784), std=(1 / 255,) * 3)
    return Ssd(num_classes=logits - 1, backbone=backbone), unflatten_dict(variables, sep="/")
