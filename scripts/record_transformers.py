"""Records what transformers' detectors and DINOv2 compute, for the tests in tests/weights.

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

from scripts.recording import normalised, rounded, save, summary
from tests.reference import DEFORMABLE_SIZES, RT_DETR_SIZES, VIT_SIZES, seeded_batch, seeded_tensor

SIZE = (75, 139)  # odd, so that any fault in a strided convolution's padding shows


def stored(model: hf.PreTrainedModel) -> tuple[dict, dict[str, np.ndarray]]:
    """The configuration and the tensors, under the names that a checkpoint gives them."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        config = json.loads(Path(folder, "config.json").read_text())
        tensors = safetensors.numpy.load_file(Path(folder, "model.safetensors"))
        return config, {name: x for name, x in tensors.items() if x.ndim}  # not BatchNorm's counter


def tiny_sizes(layer_type: str, first_stage: int) -> dict:
    backbone = hf.ResNetConfig(
        embedding_size=8,
        hidden_sizes=[32, 48, 64, 96] if layer_type == "bottleneck" else [8, 12, 16, 24],
        depths=[1, 2, 1, 1],
        layer_type=layer_type,
        out_features=[f"stage{stage}" for stage in range(first_stage, 5)],
    )
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    sizes = {f"{stack}_{key}": n for stack in ("encoder", "decoder") for key, n in sizes.items()}
    return sizes | {"backbone_config": backbone, "num_queries": 7, "num_labels": 3}


def seeded(model: hf.PreTrainedModel) -> tuple[hf.PreTrainedModel, dict]:
    """The model with every stored tensor randomised, and the recipe to rebuild its checkpoint."""
    config, tensors = stored(model)
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        tensors = {name: seeded_tensor(name, shape) for name, shape in shapes.items()}
        safetensors.numpy.save_file(tensors, Path(folder, "model.safetensors"))
        return type(model).from_pretrained(folder), {"config": config, "shapes": shapes}


def as_targets(labels: list, boxes: list) -> list[dict]:
    return [
        {"class_labels": torch.tensor(own_labels), "boxes": torch.tensor(own_boxes).float()}
        for own_labels, own_boxes in zip(labels, boxes, strict=True)
    ]


def record_detr(model: hf.DetrForObjectDetection) -> dict:
    pixels, labels, boxes = seeded_batch(*SIZE)
    inputs = normalised(pixels)
    targets = as_targets(labels, boxes)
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
        "stages": [summary("stage", x.detach().permute(0, 2, 3, 1).numpy()) for x, _ in stages],
        "logits": rounded(plain.logits[:, :20, -4:]),
        "all_logits": summary("logits", logits.detach().numpy()),
        "boxes": rounded(plain.pred_boxes[:, :20]),
        "matches": matches,
        "last_layer_loss": plain.loss.item(),
        "loss": loss.item(),
        "terms": {
            name: sum(value.item() for key, value in terms.items() if key.startswith(name))
            for name in ("loss_ce", "loss_bbox", "loss_giou")
        },
        "gradients": _gradients(model),
    }


def record_deformable(model: hf.DeformableDetrForObjectDetection) -> dict:
    """Each image runs alone, since in transformers padding reaches convolutions and GroupNorm."""
    pixels, labels, boxes = seeded_batch(*np.max(DEFORMABLE_SIZES, axis=0))
    model.eval().requires_grad_()
    images, totals = [], dict.fromkeys(("loss", "loss_ce", "loss_bbox", "loss_giou"), 0.0)
    for image, (height, width), target in zip(
        pixels, DEFORMABLE_SIZES, as_targets(labels, boxes), strict=True
    ):
        out = model(pixel_values=normalised(image[None, :height, :width]), labels=[target])
        share = len(target["boxes"]) / sum(map(len, boxes))
        (share * out.loss).backward()
        totals["loss"] += share * out.loss.item()
        for name in list(totals)[1:]:
            totals[name] += share * sum(
                v.item() for k, v in out.loss_dict.items() if k.startswith(name)
            )
        layers = [*out.auxiliary_outputs, {"logits": out.logits, "pred_boxes": out.pred_boxes}]
        images.append({key: [rounded(layer[key][0]) for layer in layers] for key in layers[0]})
        if model.config.two_stage:
            images[-1]["objectness"] = summary(
                "objectness", out.enc_outputs_class[0, :, 0].detach().numpy()
            )
            images[-1]["proposals"] = summary(
                "proposals", out.enc_outputs_coord_logits[0].sigmoid().detach().numpy()
            )
    return {
        "transformers": hf.__version__,
        "images": images,
        "terms": totals,
        "gradients": _gradients(model),
    }


def record_rt_detr(model: hf.RTDetrForObjectDetection) -> dict:
    """Each image alone, with running statistics and without denoising."""
    pixels, labels, boxes = seeded_batch(*np.max(RT_DETR_SIZES, axis=0))
    model.eval().requires_grad_()
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.register_forward_hook(_lay_out_gradient)
    images, loss = [], 0.0
    for image, (height, width), target in zip(
        pixels, RT_DETR_SIZES, as_targets(labels, boxes), strict=True
    ):
        inputs = torch.tensor(image[None, :height, :width] / 255).float().permute(0, 3, 1, 2)
        out = model(pixel_values=inputs, labels=[target])
        share = len(target["boxes"]) / sum(map(len, boxes))
        (share * out.loss).backward()
        loss += share * out.loss.item()
        logits = torch.cat([out.enc_topk_logits, out.intermediate_logits[0]])
        found = torch.cat([out.enc_topk_bboxes, out.intermediate_reference_points[0]])
        images.append({"logits": rounded(logits), "boxes": rounded(found)})
    return {
        "transformers": hf.__version__,
        "images": images,
        "loss": loss,
        "gradients": _gradients(model),
    }


def _lay_out_gradient(_: torch.nn.Module, __: tuple, output: torch.Tensor) -> None:
    """For one image, PyTorch 2.14's BatchNorm misreads a gradient that arrives transposed."""
    output.register_hook(lambda gradient: gradient.clone(memory_format=torch.contiguous_format))


def record_dinov2(model: hf.Dinov2Model) -> dict:
    """The normalised patch tokens after each quarter of the blocks, for each image alone."""
    pixels, _, _ = seeded_batch(*np.max(VIT_SIZES, axis=0))
    images = []
    for image, (height, width) in zip(pixels, VIT_SIZES, strict=True):
        with torch.no_grad():
            inputs = normalised(image[None, :height, :width])
            _, *states = model.eval()(pixel_values=inputs, output_hidden_states=True).hidden_states
            depth = len(states) // 4
            stages = [model.layernorm(x)[0, 1:].numpy() for x in states[depth - 1 :: depth]]
        images.append([summary("stage", x) for x in stages])
    return {"transformers": hf.__version__, "images": images}


def record_newer_families() -> None:
    for kind, channels in {"basic": [8, 12, 16, 24], "bottleneck": [32, 48, 64, 96]}.items():
        backbone = hf.RTDetrResNetConfig(
            embedding_size=8,
            hidden_sizes=channels,
            depths=[1, 2, 1, 1],
            layer_type=kind,
            out_indices=[2, 3, 4],
        )
        config = hf.RTDetrConfig(
            backbone_config=backbone,
            encoder_in_channels=channels[1:],
            decoder_in_channels=[16] * 3,
            hidden_expansion=0.5 if kind == "basic" else 1.0,
            num_feature_levels=3 if kind == "basic" else 4,
            **dict.fromkeys(("d_model", "encoder_hidden_dim"), 16),
            **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2),
            encoder_ffn_dim=20,
            decoder_ffn_dim=24,
            decoder_layers=2,
            num_queries=7,
            num_labels=3,
        )
        model, recipe = seeded(hf.RTDetrForObjectDetection(config))
        save(f"rt_detr_{kind}", recipe | record_rt_detr(model))
    config = hf.Dinov2Config(
        hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=70
    )
    model, recipe = seeded(hf.Dinov2Model(config))
    save("dinov2_tiny", recipe | record_dinov2(model))
    save("dinov2_small", record_dinov2(hf.Dinov2Model.from_pretrained("facebook/dinov2-small")))


def _gradients(model: hf.PreTrainedModel) -> dict[str, list[float]]:
    for buffer in filter(torch.is_floating_point, model.buffers()):
        buffer.fill_(torch.nan)
    for parameter in model.parameters():
        parameter.data = (0 * parameter if parameter.grad is None else parameter.grad).contiguous()
    _, tensors = stored(model)
    return {name: summary(name, g) for name, g in tensors.items() if not np.isnan(g).any()}


def main() -> None:
    for kind in ("basic", "bottleneck"):
        config = hf.DetrConfig(d_model=16, **tiny_sizes(kind, first_stage=1))
        model, recipe = seeded(hf.DetrForObjectDetection(config))
        save(f"detr_{kind}", recipe | record_detr(model))
    save(
        "detr_resnet50",
        record_detr(hf.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")),
    )
    variants = {
        "plain": {},
        "refining": {"with_box_refine": True},
        "two_stage": {"with_box_refine": True, "two_stage": True, "two_stage_num_proposals": 9},
    }
    for name, settings in variants.items():
        settings |= tiny_sizes("basic", first_stage=2)
        config = hf.DeformableDetrConfig(d_model=64, auxiliary_loss=True, **settings)
        model, recipe = seeded(hf.DeformableDetrForObjectDetection(config))
        save(f"deformable_{name}", recipe | record_deformable(model))
    record_newer_families()


if __name__ == "__main__":
    main()
