"""DETR checkpoints in transformers' format, under its old and its new tensor names."""

from typing import Any

from jaxdet.data import Category, Sizing
from jaxdet.errors import UserError
from jaxdet.layers.features import IMAGENET_MEAN, IMAGENET_STD
from jaxdet.models import Detr
from jaxdet.weights import resnet
from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules, rename

_LAYER, _OUR_LAYER = r"model\.(encoder|decoder)\.layers\.(\d+)\.", r"\1/layer\2/"
_ATTENTIONS = {"self_attn": "self_attention", "encoder_attn": "cross_attention"}
_PROJECTIONS = {"q": "query", "k": "key", "v": "value", "(?:o|out)": "output"}
_RULES: Rules = [
    *resnet.rules(r"model\.backbone\.(?:conv_encoder\.)?model\."),
    (r"model\.input_projection", "projection"),
    (r"model\.query_position_embeddings", "query_positions"),
    *(
        (rf"{_LAYER}{attention}\.{projection}_proj", f"{_OUR_LAYER}{ours}/{our_projection}")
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
    (r"model\.decoder\.layernorm", "decoder_norm"),
    ("class_labels_classifier", "head/classifier"),
    (r"bbox_predictor\.layers\.(\d)", r"head/box/layer\1"),
]
_DEFAULT_SIZE = {"shortest_edge": 800, "longest_edge": 1333}


def convert(files: Download) -> Pretrained:
    config, source = files.config, files.source
    supported = {
        "dilation": False,
        "position_embedding_type": "sine",
        "activation_function": "relu",
        "decoder_attention_heads": config.get("encoder_attention_heads"),
        "decoder_ffn_dim": config.get("encoder_ffn_dim"),
    }
    resnet.check_settings(config, supported, source)
    variables = rename(files.tensors(), _RULES, source)
    try:
        classes = len(variables["params/head/classifier/bias"]) - 1
        model = Detr(
            num_classes=classes,
            backbone=resnet.architecture(variables, config.get("backbone_config") or {}, source),
            width=config["d_model"],
            heads=config["encoder_attention_heads"],
            hidden=config["encoder_ffn_dim"],
            encoder_layers=config["encoder_layers"],
            decoder_layers=config["decoder_layers"],
            queries=config["num_queries"],
        )
    except KeyError as error:
        raise UserError(
            f"{source} lacks {error}. Give a DetrForObjectDetection checkpoint."
        ) from None
    names = config.get("id2label", {})
    categories = tuple(Category(names.get(str(id), f"LABEL_{id}"), id) for id in range(classes))
    return Pretrained(source, variables, categories, model, _sizing(files.preprocessing, source))


def _sizing(preprocessing: dict[str, Any], source: str) -> Sizing:
    supported = {"image_mean": list(IMAGENET_MEAN), "image_std": list(IMAGENET_STD)}
    resnet.check_settings(
        preprocessing, supported | {"do_normalize": True, "do_resize": True}, source
    )
    match preprocessing.get("size", _DEFAULT_SIZE):
        case int(short):
            return Sizing(preprocessing.get("max_size") or _DEFAULT_SIZE["longest_edge"], short)
        case {"shortest_edge": int(short), "longest_edge": int(long)}:
            return Sizing(long, short)
        case {"max_height": int(height), "max_width": int(width)} if height == width:
            return Sizing(height)
    raise UserError(
        f"{source}: preprocessor_config.json has size {preprocessing['size']}. "
        "Only resizing that keeps the shape is supported: give shortest_edge and longest_edge."
    )
