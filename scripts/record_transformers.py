"""Records what transformers' DETR computes, for tests/weights/test_transformers_parity.py.

Run from the repository's root, with the `peers` extra: python -m scripts.record_transformers
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
import transformers as hf
from transformers.loss.loss_for_object_detection import HungarianMatcher

from tests.reference import probe, seeded_batch, seeded_tensor

FIXTURES = Path("tests/fixtures")
SIZE = (75, 139)  # odd, so that any fault in a strided convolution's padding shows
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def stored(model: hf.PreTrainedModel) -> tuple[dict, dict[str, np.ndarray]]:
    """The configuration and the tensors, under the names that a checkpoint gives them."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        config = json.loads(Path(folder, "config.json").read_text())
        return config, safetensors.numpy.load_file(Path(folder, "model.safetensors"))


def seeded_model(layer_type: str) -> tuple[hf.DetrForObjectDetection, dict]:
    backbone = hf.ResNetConfig(
        embedding_size=8,
        hidden_sizes=[32, 48, 64, 96] if layer_type == "bottleneck" else [8, 12, 16, 24],
        depths=[1, 2, 1, 1],
        layer_type=layer_type,
        out_features=["stage1", "stage2", "stage3", "stage4"],
    )
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    sizes = {f"{stack}_{key}": n for stack in ("encoder", "decoder") for key, n in sizes.items()}
    config = hf.DetrConfig(
        backbone_config=backbone, d_model=16, num_queries=7, num_labels=3, **sizes
    )
    config, tensors = stored(hf.DetrForObjectDetection(config))
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        seeded = {name: seeded_tensor(name, shape) for name, shape in shapes.items()}
        safetensors.numpy.save_file(seeded, Path(folder, "model.safetensors"))
        return hf.DetrForObjectDetection.from_pretrained(folder), {
            "config": config,
            "shapes": shapes,
        }


def record(model: hf.DetrForObjectDetection) -> dict:
    pixels, labels, boxes = seeded_batch(*SIZE)
    inputs = torch.tensor((pixels / 255 - MEAN) / STD).float().permute(0, 3, 1, 2)
    targets = [
        {"class_labels": torch.tensor(own_labels), "boxes": torch.tensor(own_boxes).float()}
        for own_labels, own_boxes in zip(labels, boxes, strict=True)
    ]
    # With auxiliary_loss set, transformers feeds each layer's normalised output to the next layer,
    # which neither DETR nor its own inference does. So layers are read by hooks instead.
    hidden, stages = [], []
    for layer in model.model.decoder.layers:
        layer.register_forward_hook(lambda _, __, output: hidden.append(output))
    model.model.backbone.register_forward_hook(lambda _, __, output: stages.extend(output))
    plain = model.eval().requires_grad_()(pixel_values=inputs, labels=targets)
    normed = model.model.decoder.layernorm(torch.stack(hidden))
    logits, predicted = (
        model.class_labels_classifier(normed),
        model.bbox_predictor(normed).sigmoid(),
    )
    model.config.auxiliary_loss = True
    loss, terms, _ = model.loss_function(
        plain.logits, targets, "cpu", plain.pred_boxes, model.config, logits, predicted
    )
    loss.backward()
    matcher = HungarianMatcher(1, 5, 2)
    matches = [
        [query[target.argsort()].tolist() for query, target in matcher(outputs, targets)]
        for outputs in (
            {"logits": c, "pred_boxes": b} for c, b in zip(logits, predicted, strict=True)
        )
    ]
    return {
        "transformers": hf.__version__,
        "size": SIZE,
        "stages": [_summary("stage", x.detach().permute(0, 2, 3, 1).numpy()) for x, _ in stages],
        "logits": _rounded(plain.logits[:, :20, -4:]),
        "all_logits": _summary("logits", logits.detach().numpy()),
        "boxes": _rounded(plain.pred_boxes[:, :20]),
        "matches": matches,
        "last_layer_loss": plain.loss.item(),
        "loss": loss.item(),
        "terms": {
            name: sum(value.item() for key, value in terms.items() if key.startswith(name))
            for name in ("loss_ce", "loss_bbox", "loss_giou")
        },
        "gradients": _gradients(model),
    }


def _gradients(model: hf.PreTrainedModel) -> dict[str, list[float]]:
    for buffer in model.buffers():
        buffer.fill_(torch.nan)
    for parameter in model.parameters():
        parameter.data = parameter.grad.contiguous()
    _, tensors = stored(model)
    return {name: _summary(name, g) for name, g in tensors.items() if not np.isnan(g).any()}


def _summary(name: str, values: np.ndarray) -> list[float]:
    values = values.astype(float)
    return [
        float(f"{x:.6g}")
        for x in (np.linalg.norm(values), (values * probe(name, values.shape)).sum())
    ]


def _rounded(values: torch.Tensor) -> list:
    return values.detach().double().round(decimals=6).tolist()


def main() -> None:
    models = {kind: seeded_model(kind) for kind in ("basic", "bottleneck")}
    models["resnet50"] = hf.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"), {}
    for name, (model, recipe) in models.items():
        (FIXTURES / f"detr_{name}.json").write_text(json.dumps(recipe | record(model)) + "\n")


if __name__ == "__main__":
    main()
