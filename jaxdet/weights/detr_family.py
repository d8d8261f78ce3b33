"""What transformers' checkpoints of the DETR family share, under old and new tensor names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdet.data import Category, Sizing
from jaxdet.detector import Detector
from jaxdet.errors import UserError
from jaxdet.layers.features import IMAGENET_MEAN, IMAGENET_STD
from jaxdet.weights import resnet
from jaxdet.weights.checking import check_settings
from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules

_LAYER, _OUR_LAYER = r"model\.(encoder|decoder)\.layers\.(\d+)\.", r"\1/layer\2/"
_ATTENTIONS = {"self_attn": "self_attention", "encoder_attn": "cross_attention"}
_PROJECTIONS = {
    "q_proj": "query",
    "k_proj": "key",
    "(?:v|value)_proj": "value",
    "(?:o|out|output)_proj": "output",
    "sampling_offsets": "offsets",
    "attention_weights": "weights",
}
RULES: Rules = [
    *resnet.rules(r"model\.backbone\.(?:conv_encoder\.)?model\."),
    *(
        (rf"{_LAYER}{attention}\.{projection}", f"{_OUR_LAYER}{ours}/{our_projection}")
        for attention, ours in _ATTENTIONS.items()
        for projection, our_projection in _PROJECTIONS.items()
    ),
    *(
        (f"{_LAYER}{theirs}_layer_norm", f"{_OUR_LAYER}{ours}_norm")
        for theirs, ours in _ATTENTIONS.items()
    ),
    (_LAYER + r"(?:mlp\.)?fc1", _OUR_LAYER + "mlp/layer0"),
    (_LAYER + r"(?:mlp\.)?fc2", _OUR_LAYER + "mlp/layer1"),
    (_LAYER + "final_layer_norm", _OUR_LAYER + "mlp_norm"),
]
_DEFAULT_SIZE = {"shortest_edge": 800, "longest_edge": 1333}


def model_settings(files: Download, variables: Mapping[str, np.ndarray]) -> dict[str, Any]:
    config, source = files.config, files.source
    supported = {
        "dilation": False,
        "position_embedding_type": "sine",
        "activation_function": "relu",
        "decoder_attention_heads": config.get("encoder_attention_heads"),
        "decoder_ffn_dim": config.get("encoder_ffn_dim"),
        "decoder_n_points": config.get("encoder_n_points"),
    }
    check_settings(config, supported, source)
    return {
        "backbone": resnet.architecture(variables, config.get("backbone_config") or {}, source),
        "width": config["d_model"],
        "heads": config["encoder_attention_heads"],
        "hidden": config["encoder_ffn_dim"],
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
    }


def whole_detector(
    files: Download, variables: dict[str, np.ndarray], model: Detector
) -> Pretrained:
    preprocessing, source = files.preprocessing, files.source
    supported = {"image_mean": list(IMAGENET_MEAN), "image_std": list(IMAGENET_STD)}
    check_settings(preprocessing, supported | {"do_normalize": True, "do_resize": True}, source)
    own = sizing(preprocessing.get("size", _DEFAULT_SIZE), preprocessing.get("max_size"), source)
    return Pretrained(source, variables, classes(files, model), model, own)


def classes(files: Download, model: Detector) -> tuple[Category, ...]:
    names = files.config.get("id2label", {})
    return tuple(Category(names.get(str(n), f"LABEL_{n}"), n) for n in range(model.num_classes))


def sizing(size: Any, max_size: int | None, source: str) -> Sizing:
    match size:
        case int(short):
            return Sizing(max_size or _DEFAULT_SIZE["longest_edge"], short)
        case {"shortest_edge": int(short), "longest_edge": int(long)}:
            return Sizing(long, short)
        case {"max_height": int(height), "max_width": int(width)} if height == width:
            return Sizing(height)
    raise UserError(
        f"{source}: preprocessor_config.json has size {size}. "
        "Only resizing that keeps the shape is supported: give shortest_edge and longest_edge."
    )
