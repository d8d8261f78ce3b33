"""torchvision's ResNet with a feature pyramid, on which most of its detectors stand."""

from jaxdet.weights import resnet
from jaxdet.weights.renaming import Rules

SOURCE = "The state dict"
RULES: Rules = [
    *resnet.rules(r"backbone\.body\."),
    (r"backbone\.fpn\.inner_blocks\.(\d)\.0", r"neck/lateral\1"),
    (r"backbone\.fpn\.layer_blocks\.(\d)\.0", r"neck/level\1"),
    (r"backbone\.fpn\.extra_blocks\.p6", "neck/level3"),
    (r"backbone\.fpn\.extra_blocks\.p7", "neck/level4"),
]
