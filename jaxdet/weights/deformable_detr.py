"""Deformable DETR checkpoints in transformers' format: plain, refining or two-stage."""

import re

import numpy as np

from jaxdet.backbones import ChannelMapper
from jaxdet.errors import UserError
from jaxdet.models import DeformableDetr, LearnedQueries, Proposals, RefiningHeads, SharedHeads
from jaxdet.weights import detr_family
from jaxdet.weights.checking import expecting
from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules, rename

Tensors = dict[str, np.ndarray]

_RULES: Rules = [
    *detr_family.RULES,
    (r"model\.input_proj\.(\d+)\.0", r"neck/level\1"),
    (r"model\.input_proj\.(\d+)\.1", r"neck/norm\1"),
    (r"model\.level_embed", "level_positions"),
    (r"model\.query_position_embeddings", "queries/embeddings"),
    (r"model\.reference_points", "queries/reference_offsets"),
    (r"model\.enc_output(_norm|)", r"queries/projection\1"),
    (r"model\.pos_trans(_norm|)", r"queries/embedding\1"),
    (r"class_embed\.proposals", "queries/objectness"),
    (r"bbox_embed\.proposals\.layers\.(\d)", r"queries/box/layer\1"),
    (r"class_embed\.(\d+)", r"readout/head\1/classifier"),
    (r"bbox_embed\.(\d+)\.layers\.(\d)", r"readout/head\1/box/layer\2"),
]
_HEAD = re.compile(r"(?:model\.decoder\.)?(class_embed|bbox_embed)\.(\d+)\.(.+)")


def convert(files: Download) -> Pretrained:
    config, tensors = files.config, files.tensors()
    two_stage, refining = config.get("two_stage"), config.get("with_box_refine")
    with expecting("DeformableDetrForObjectDetection", files.source):
        layers = config["decoder_layers"]
        heads = {str(index): index for index in range(layers)} if refining else {"0": layers - 1}
        heads |= {"proposals": layers} if two_stage else {}
        tensors["model.level_embed.weight"] = tensors.pop("model.level_embed")
        variables = rename(_with_heads(tensors, heads, files.source), _RULES, files.source)

        levels = range(config["num_feature_levels"])
        sizes = [len(variables[f"params/neck/level{level}/kernel"]) for level in levels]
        model = DeformableDetr(
            num_classes=len(variables["params/readout/head0/classifier/bias"]),
            neck=ChannelMapper(stages=sizes.count(1), extra=sizes.count(3)),
            points=config["encoder_n_points"],
            queries=(
                Proposals(config["two_stage_num_proposals"])
                if two_stage
                else LearnedQueries(config["num_queries"])
            ),
            readout=RefiningHeads() if refining else SharedHeads(),
            **detr_family.model_settings(files, variables),
        )
    return detr_family.whole_detector(files, variables, model)


def _with_heads(tensors: Tensors, heads: dict[str, int], source: str) -> Tensors:
    """Gives each of our heads the tensors of one of theirs.

    transformers keeps heads under two names, and saves tied ones only once, as head 0.
    """
    stored: dict[tuple[str, int, str], np.ndarray] = {}
    result = {}
    for name, tensor in tensors.items():
        if not (match := _HEAD.fullmatch(name)):
            result[name] = tensor
            continue
        first_copy = stored.setdefault((match[1], int(match[2]), match[3]), tensor)
        if not np.array_equal(first_copy, tensor):
            raise UserError(
                f"{source}: {name} differs from its copy. Save the model with its heads tied."
            )
    for kind, leaf in {(kind, leaf) for kind, _, leaf in stored}:
        for ours, theirs in heads.items():
            tensor = stored.get((kind, theirs, leaf), stored[kind, 0, leaf])
            # Proposals are ranked by the first class's logit alone.
            first_only = (kind, ours) == ("class_embed", "proposals")
            result[f"{kind}.{ours}.{leaf}"] = tensor[:1] if first_only else tensor
    return result
