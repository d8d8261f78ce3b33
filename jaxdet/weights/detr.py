"""DETR checkpoints in transformers' format."""

from jaxdet.models import Detr
from jaxdet.weights import detr_family
from jaxdet.weights.checking import expecting
from jaxdet.weights.hub import Download
from jaxdet.weights.pretrained import Pretrained
from jaxdet.weights.renaming import Rules, rename

_RULES: Rules = [
    *detr_family.RULES,
    (r"model\.input_projection", "projection"),
    (r"model\.query_position_embeddings", "query_positions"),
    (r"model\.decoder\.layernorm", "decoder_norm"),
    ("class_labels_classifier", "head/classifier"),
    (r"bbox_predictor\.layers\.(\d)", r"head/box/layer\1"),
]


def convert(files: Download) -> Pretrained:
    variables = rename(files.tensors(), _RULES, files.source)
    with expecting("DetrForObjectDetection", files.source):
        model = Detr(
            num_classes=len(variables["params/head/classifier/bias"]) - 1,
            queries=files.config["num_queries"],
            **detr_family.model_settings(files, variables),
        )
    return detr_family.whole_detector(files, variables, model)
