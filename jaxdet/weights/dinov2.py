"""DINOv2 backbones in transformers' format, without registers."""

import math
import re

import numpy as np

from jaxdet.weights.checking import check_settings, expecting
from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules, rename

_STAGES = 4
_SUPPORTED = {"use_swiglu_ffn": False, "hidden_act": "gelu", "mlp_ratio": 4, "layer_norm_eps": 1e-6}
_MODULES = {
    "norm1": "attention_norm",
    r"attention\.(?:attention\.query|q_proj)": "attention/query",
    r"attention\.(?:attention\.key|k_proj)": "attention/key",
    r"attention\.(?:attention\.value|v_proj)": "attention/value",
    r"attention\.(?:output\.dense|o_proj)": "attention/output",
    "norm2": "mlp_norm",
    r"mlp\.fc1": "mlp/layer0",
    r"mlp\.fc2": "mlp/layer1",
}


def convert(files: Download) -> Pretrained:
    """The blocks form four stages, or one each if they do not divide by four."""
    check_settings(files.config, _SUPPORTED, files.source)
    tensors = {name.removeprefix("dinov2."): x for name, x in files.tensors().items()}
    with expecting("Dinov2Model", files.source):
        layers = files.config["num_hidden_layers"]
        depth = 1 if layers % _STAGES else layers // _STAGES
        blocks = {n: f"backbone/stage{n // depth + 1}_{n % depth}" for n in range(layers)}

        own = stem(
            tensors.pop("embeddings.patch_embeddings.projection.weight"),
            tensors.pop("embeddings.position_embeddings")[0],
            tensors.pop("embeddings.cls_token")[0, 0],
        )
        for number, block in blocks.items():
            for index, name in enumerate(("attention_scale", "mlp_scale"), 1):
                scale = tensors.pop(f"encoder.layer.{number}.layer_scale{index}.lambda1")
                own[f"params/{block}/{name}"] = scale.astype(np.float32)
    rules: Rules = [
        (re.escape("embeddings.patch_embeddings.projection"), "backbone/stem/patches"),
        ("layernorm", f"backbone/stage{layers // depth + 1}_norm"),
        ("embeddings|classifier", ""),  # the mask token, and any ImageNet head
        *(
            (rf"encoder\.layer\.{number}\.{theirs}", f"{block}/{ours}")
            for number, block in blocks.items()
            for theirs, ours in _MODULES.items()
        ),
    ]
    return Pretrained(files.source, own | rename(tensors, rules, files.source))


def stem(patches: np.ndarray, positions: np.ndarray, first: np.ndarray) -> dict[str, np.ndarray]:
    """Any ViT's convolution, positions and class token. The last takes in its own position."""
    grid, width = math.isqrt(len(positions) - 1), len(first)
    own = {
        "patches/kernel": patches.transpose(2, 3, 1, 0).reshape(-1, width),
        "positions": positions[1:].reshape(grid, grid, width),
        "class_token": first.astype(np.float32) + positions[0],
    }
    return {f"params/backbone/stem/{path}": x.astype(np.float32) for path, x in own.items()}
