"""OWL-ViT checkpoints in transformers' format."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from jaxdet.backbones import ClipText, ClipVision, clip
from jaxdet.data import Sizing
from jaxdet.errors import UserError
from jaxdet.models import OwlVit
from jaxdet.prompting.tokens import as_clip, read_tokenizer
from jaxdet.weights import dinov2
from jaxdet.weights.checking import check_settings, expecting
from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules, rename

_MODULES = {
    "layer_norm1": "attention_norm",
    r"self_attn\.q_proj": "attention/query",
    r"self_attn\.k_proj": "attention/key",
    r"self_attn\.v_proj": "attention/value",
    r"self_attn\.(?:o|out)_proj": "attention/output",
    "layer_norm2": "mlp_norm",
    r"mlp\.fc1": "mlp/layer0",
    r"mlp\.fc2": "mlp/layer1",
}
_RULES: Rules = [
    *(
        (rf"{tower}_model\.encoder\.layers\.(\d+)\.{theirs}", rf"{ours}/layer\1/{module}")
        for tower, ours in (("vision", "backbone"), ("text", "text"))
        for theirs, module in _MODULES.items()
    ),
    (r"vision_model\.pre_layernorm", "backbone/first_norm"),
    (r"vision_model\.post_layernorm", "backbone/last_norm"),
    (r"text_model\.embeddings\.token_embedding", "text/embeddings"),
    (r"text_model\.embeddings\.position_embedding", "text/token_positions"),
    (r"text_model\.final_layer_norm", "text/last_norm"),
    ("text_projection", "text/projection"),
    ("layer_norm", "head/norm"),
    (r"box_head\.dense(\d)", r"head/box/layer\1"),
    (r"class_head\.dense0", "head/embedding"),
    (r"class_head\.logit_(shift|scale)", r"head/\1"),
    (r"|visual_projection|\w+_model\.embeddings", ""),  # CLIP's own loss, and lists of positions
]
_PREPROCESSING = {
    "image_mean": list(clip.MEAN),
    "image_std": list(clip.STD),
    "do_center_crop": False,
    "do_normalize": True,
}


def convert(files: Download) -> Pretrained:
    check_settings(files.preprocessing, _PREPROCESSING, files.source)
    tensors = {name.removeprefix("owlvit."): x for name, x in files.tensors().items()}
    with expecting("OwlViTForObjectDetection", files.source):
        patches, positions, first = (
            tensors.pop(f"vision_model.embeddings.{name}")
            for name in ("patch_embedding.weight", "position_embedding.weight", "class_embedding")
        )
        variables = dinov2.stem(patches, positions, first) | rename(tensors, _RULES, files.source)
        variables["params/backbone/stem/patches/bias"] = np.zeros(len(first), np.float32)
        backbone = ClipVision(
            **_tower(files, "vision", len(first), ClipVision()),
            patch=patches.shape[-1],
            grid=len(variables["params/backbone/stem/positions"]),
        )
        vocabulary, width = variables["params/text/embeddings"].shape
        text = ClipText(
            **_tower(files, "text", width, ClipText()),
            context=len(variables["params/text/token_positions"]),
            vocabulary=vocabulary,
            features=len(variables["params/head/embedding/bias"]),
        )
    sizing = Sizing(backbone.grid * backbone.patch, stretch=True, bicubic=True)
    model = OwlVit(backbone=backbone, text=text)
    return Pretrained(files.source, variables, (), model, sizing, _tokenizer(files))


def _tower(files: Download, name: str, width: int, usual: ClipVision | ClipText) -> dict[str, Any]:
    """A configuration may leave out what is as in the base model."""
    config = files.config.get(f"{name}_config") or {}
    supported = {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "intermediate_size": 4 * width}
    check_settings(config, supported, files.source)
    return {
        "width": width,
        "heads": config.get("num_attention_heads", usual.heads),
        "depth": config.get("num_hidden_layers", usual.depth),
    }


def _tokenizer(files: Download) -> Tokenizer:
    for names in (("vocab.json", "merges.txt"), ("tokenizer.json",)):
        if len(found := list(filter(None, map(files.find, names)))) == len(names):
            return as_clip(read_tokenizer(*found))
    raise UserError(
        f"{files.source} has no tokenizer.json, and no vocab.json with merges.txt. "
        "Save the model's processor there too."
    )
