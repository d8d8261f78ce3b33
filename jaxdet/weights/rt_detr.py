"""RT-DETR checkpoints in transformers' format."""

import re

from jaxdet.backbones import HybridEncoder, ResNetD
from jaxdet.data import Sizing
from jaxdet.errors import UserError
from jaxdet.models import ContrastiveDenoising, EncoderQueries, rt_detr
from jaxdet.weights import detr_family, resnet
from jaxdet.weights.checking import check_settings, expecting
from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules, rename

_BACKBONE, _NECK = r"model\.backbone\.model\.", r"model\.encoder\."
_FUSIONS = {"fpn_blocks": "top_down", "pan_blocks": "bottom_up"}
_WITHIN_A_FUSION = {
    "conv1": "entry",
    "conv2": "bypass",
    "conv3": "exit",
    r"bottlenecks\.(\d+)\.conv1": r"block\2/conv3",
    r"bottlenecks\.(\d+)\.conv2": r"block\2/conv1",
}
_CONVOLUTIONS = {
    r"model\.encoder_input_proj\.(\d+)": r"neck/input\1",
    r"model\.decoder_input_proj\.(\d+)": r"neck/output\1",
    _NECK + r"lateral_convs\.(\d+)": r"neck/lateral\1",
    _NECK + r"downsample_convs\.(\d+)": r"neck/reduce\1",
    **{rf"{_BACKBONE}embedder\.embedder\.{n}": f"backbone/stem/conv{n + 1}" for n in range(3)},
    **{
        rf"{_NECK}{fusion}\.(\d+)\.{theirs}": rf"neck/{our_fusion}\1/{ours}"
        for fusion, our_fusion in _FUSIONS.items()
        for theirs, ours in _WITHIN_A_FUSION.items()
    },
}
_RULES: Rules = [
    *((rf"{theirs}\.(?:0|conv|convolution)", ours) for theirs, ours in _CONVOLUTIONS.items()),
    *(
        (rf"{theirs}\.(?:1|norm|normalization)", f"{ours}/norm")
        for theirs, ours in _CONVOLUTIONS.items()
    ),
    *detr_family.RULES,
    (r"model\.enc_output\.0", "queries/projection"),
    (r"model\.enc_output\.1", "queries/projection_norm"),
    (r"model\.enc_score_head", "queries/head/classifier"),
    (r"model\.enc_bbox_head\.layers\.(\d)", r"queries/head/box/layer\1"),
    (r"model\.decoder\.query_pos_head\.layers\.(\d)", r"readout/positions/layer\1"),
    (r"(?:model\.decoder\.)?class_embed\.(\d+)", r"readout/head\1/classifier"),
    (r"(?:model\.decoder\.)?bbox_embed\.(\d+)\.layers\.(\d)", r"readout/head\1/box/layer\2"),
]
_SUPPORTED = {
    "activation_function": "silu",
    "encoder_activation_function": "gelu",
    "decoder_activation_function": "relu",
    "normalize_before": False,
    "learn_initial_query": False,
    "use_focal_loss": True,
    "positional_encoding_temperature": 10_000,
    "batch_norm_eps": 1e-5,
    "layer_norm_eps": 1e-5,
}


def convert(files: Download) -> Pretrained:
    config, source = files.config, files.source
    with expecting("RTDetrForObjectDetection", source):
        stages = len(config["encoder_in_channels"])
        same = {"encoder_hidden_dim": config["d_model"], "encode_proj_layers": [stages - 1]}
        check_settings(config, _SUPPORTED | same, source)
        if config.get("eval_size"):  # transformers then drops the positions, but not in training
            raise UserError(f"{source}: its eval_size is set, and only null is supported.")
        tensors = {_as_in_detr(name): tensor for name, tensor in files.tensors().items()}
        labels = tensors.pop("model.denoising_class_embed.weight", None)
        variables = {
            path.replace("params/encoder/", "params/neck/attention/"): tensor
            for path, tensor in rename(tensors, _RULES, source).items()
        }
        if labels is not None:
            variables["params/extras_0/classifier/embedding"] = labels[:-1].astype("float32")
        layout = resnet.architecture(variables, config.get("backbone_config") or {}, source)
        neck = HybridEncoder(
            stages=stages,
            extra=config["num_feature_levels"] - stages,
            layers=config["encoder_layers"],
            heads=config["encoder_attention_heads"],
            hidden=config["encoder_ffn_dim"],
            expansion=config["hidden_expansion"],
        )
        model = rt_detr().clone(
            num_classes=len(variables["params/readout/head0/classifier/bias"]),
            backbone=ResNetD(layout.depths, layout.widths, layout.bottleneck),
            neck=neck,
            width=config["d_model"],
            heads=config["decoder_attention_heads"],
            hidden=config["decoder_ffn_dim"],
            points=config["decoder_n_points"],
            decoder_layers=config["decoder_layers"],
            queries=EncoderQueries(config["num_queries"]),
            extras=(ContrastiveDenoising(),) * (labels is not None),
        )
    return Pretrained(source, variables, detr_family.classes(files, model), model, _sizing(files))


def _as_in_detr(name: str) -> str:
    """So that the rules for plain ResNets and for DETR's layers apply."""
    name = re.sub(r"^model\.encoder\.(?:encoder|aifi)\.0\.layers", "model.encoder.layers", name)
    return name.replace(".shortcut.1.", ".shortcut.")


def _sizing(files: Download) -> Sizing:
    check_settings(files.preprocessing, {"do_normalize": False, "do_resize": True}, files.source)
    match files.preprocessing.get("size", {"height": 640, "width": 640}):
        case {"height": int(height), "width": int(width)} if height == width:
            return Sizing(height, stretch=True)
    return detr_family.sizing(files.preprocessing["size"], None, files.source)
