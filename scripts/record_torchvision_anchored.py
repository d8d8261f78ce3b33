"""Records torchvision's anchors, matchers and region pooling, and its detectors that use them.

From the repository's root, with the `peers` extra: python -m scripts.record_torchvision_anchored
"""

import numpy as np
import torch
import torchvision
from torchvision import ops
from torchvision.models import detection, resnet
from torchvision.models.detection import _utils, anchor_utils, faster_rcnn, mask_rcnn
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.image_list import ImageList
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from scripts.recording import MEAN, STD, rounded, save, summary
from tests import reference
from tests.reference import FCOS_SIZE, probe

WIDTH, LOGITS, KEPT = 16, 4, 20


class EvenSampler(_utils.BalancedPositiveNegativeSampler):
    """Takes each kind at even intervals, as jaxdet does outside training."""

    def __call__(self, labels: list[torch.Tensor]) -> tuple[list[torch.Tensor], ...]:
        def spread(eligible: torch.Tensor, most: int) -> torch.Tensor:
            places, chosen = torch.nonzero(eligible)[:, 0], torch.zeros_like(eligible)
            count = min(most, len(places))
            chosen[places[[int((i + 0.5) * len(places) / count) for i in range(count)]]] = True
            return chosen

        size = self.batch_size_per_image
        positives = [spread(own >= 1, int(size * self.positive_fraction)) for own in labels]
        pairs = zip(labels, positives, strict=True)
        return positives, [spread(own == 0, size - int(taken.sum())) for own, taken in pairs]


def pyramid(first: int, extra: torch.nn.Module | None = None) -> BackboneWithFPN:
    body = resnet.ResNet(resnet.BasicBlock, [1, 1, 1, 1], norm_layer=ops.FrozenBatchNorm2d)
    stages = {f"layer{n}": str(n - first) for n in range(first, 5)}
    return BackboneWithFPN(body, stages, [32 * 2**n for n in range(first, 5)], WIDTH, extra)


def rcnn(has_masks: bool) -> torch.nn.Module:
    counts = {
        f"rpn_{when}_nms_top_n_{mode}": reference.PROPOSALS
        for when in ("pre", "post")
        for mode in ("train", "test")
    }
    parts = {
        "box_head": faster_rcnn.TwoMLPHead(49 * WIDTH, 32),
        "box_predictor": faster_rcnn.FastRCNNPredictor(32, LOGITS),
        "box_batch_size_per_image": reference.SAMPLED,
    }
    if has_masks:
        parts["mask_head"] = mask_rcnn.MaskRCNNHeads(WIDTH, (8, 8), 1)
        parts["mask_predictor"] = mask_rcnn.MaskRCNNPredictor(8, 8, LOGITS)
    family = detection.MaskRCNN if has_masks else detection.FasterRCNN
    model = family(pyramid(1), None, *FCOS_SIZE, MEAN.tolist(), STD.tolist(), **counts, **parts)
    model.rpn.fg_bg_sampler = EvenSampler(256, 0.5)
    model.roi_heads.fg_bg_sampler = EvenSampler(reference.SAMPLED, 0.25)
    return model


def record_model(name: str, model: torch.nn.Module, size: tuple[int, int], background: int) -> dict:
    shapes = {key: tuple(tensor.shape) for key, tensor in model.state_dict().items()}
    state = reference.seeded_detector(shapes)
    model.load_state_dict({key: torch.tensor(values) for key, values in state.items()})
    pixels, labels, boxes, grids = reference.seeded_objects(*size, has_masks=name == "mask_rcnn")
    images = list(torch.tensor(pixels).permute(0, 3, 1, 2) / 255)
    targets = [
        {"labels": torch.tensor(own + background), "boxes": torch.tensor(b).float()}
        for own, b in zip(labels, boxes, strict=True)
    ]
    for target, own in zip(targets, grids or (), strict=False):
        target["masks"] = torch.zeros(len(own), *size, dtype=torch.uint8)
        for mask, (left, top, right, bottom), grid in zip(
            target["masks"], target["boxes"].int(), own, strict=True
        ):
            mask[top:bottom, left:right] = torch.tensor(grid // 255)
    terms = model.train()(images, targets)
    sum(terms.values()).backward()
    slopes: dict[str, list[float]] = {}
    for key, p in model.named_parameters():
        along = float((p.grad.double().numpy() * probe(key, p.shape)).sum())
        slopes.setdefault(reference.group_of(key), []).append(along)
    model.transform.postprocess = lambda found, *_: found  # leaves masks within their boxes
    detections = [
        {
            "boxes": rounded(found["boxes"][:KEPT]),
            "scores": rounded(found["scores"][:KEPT]),
            "labels": (found["labels"][:KEPT] - background).tolist(),
            "masks": grids and summary("masks", found["masks"][:KEPT, 0].detach().numpy()),
        }
        for found in model.eval()(images)
    ]
    return {
        "shapes": shapes,
        "terms": {key: value.item() for key, value in terms.items()},
        "slopes": {key: [sum(own), float(np.linalg.norm(own))] for key, own in slopes.items()},
        "detections": detections,
    }


def record_models() -> None:
    retinanet = detection.RetinaNet(
        pyramid(2, LastLevelP6P7(WIDTH, WIDTH)), 3, *FCOS_SIZE, MEAN.tolist(), STD.tolist()
    )
    ssd = detection.ssd300_vgg16(weights_backbone=None, num_classes=LOGITS)
    for name, *case in (
        ("retinanet", retinanet, FCOS_SIZE, 0),
        ("ssd", ssd, (300, 300), 1),
        ("faster_rcnn", rcnn(False), FCOS_SIZE, 1),
        ("mask_rcnn", rcnn(True), FCOS_SIZE, 1),
    ):
        save(name, {"torchvision": torchvision.__version__} | record_model(name, *case))


def record_anchors() -> dict:
    def laid(generator: torch.nn.Module, side: int, cells: tuple[int, ...]) -> torch.Tensor:
        images = ImageList(torch.zeros(1, 3, side, side), [(side, side)])
        return generator(images, [torch.zeros(1, 1, n, n) for n in cells])[0]

    ssd = anchor_utils.DefaultBoxGenerator(
        [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
        scales=[0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05],
        steps=[8, 16, 32, 64, 100, 300],
    )
    anchors = {
        "retinanet": laid(detection.retinanet._default_anchorgen(), 256, (32, 16, 8, 4, 2)),
        "rpn": laid(faster_rcnn._default_anchorgen(), 256, (64, 32, 16, 8, 4)),
        "ssd": laid(ssd, 300, (38, 19, 10, 5, 3, 1)),
    }
    boxes = torch.tensor(reference.seeded_candidates(60, 256)[0][:20])
    matchers = {
        "ties": _utils.Matcher(0.5, 0.4, allow_low_quality_matches=True),
        "none": _utils.Matcher(0.5, 0.4),
        "first": _utils.SSDMatcher(0.5),
    }
    quality = ops.box_iou(boxes, anchors["retinanet"])
    return {
        "anchors": {name: summary(name, x.numpy()) for name, x in anchors.items()},
        "assignments": {
            name: summary(name, m(quality).numpy() + 1) for name, m in matchers.items()
        },
    }


def record_pooling() -> dict:
    def case(name: str, pool, maps: list[np.ndarray]) -> dict:
        maps = [torch.tensor(x).permute(0, 3, 1, 2).requires_grad_() for x in maps]
        pooled = pool(maps).permute(0, 2, 3, 1)
        (pooled * torch.tensor(probe(name, pooled.shape))).sum().backward()
        gradient = torch.cat([x.grad.permute(0, 2, 3, 1).flatten() for x in maps])
        return {
            "values": summary(name, pooled.detach().numpy()),
            "gradient": summary(name, gradient.numpy()),
        }

    maps, boxes = reference.seeded_regions()
    boxes, size = list(torch.tensor(boxes)), [reference.REGIONS_SIZE] * 2
    levels = ops.MultiScaleRoIAlign(list(range(len(maps))), 7, 2)
    on_one = {
        "aligned": lambda x: ops.roi_align(x[0], boxes, 7, 1 / 16, 2, aligned=True),
        "shifted": lambda x: ops.roi_align(x[0], boxes, 7, 1 / 16, 2),
        "adaptive": lambda x: ops.roi_align(x[0], boxes, 7, 1 / 16, aligned=True),
        "pool": lambda x: ops.roi_pool(x[0], boxes, 7, 1 / 16),
    }
    return {name: case(name, pool, maps[2:3]) for name, pool in on_one.items()} | {
        "levels": case("levels", lambda x: levels(dict(enumerate(x)), boxes, size), maps)
    }


if __name__ == "__main__":
    save("anchors", record_anchors())
    save("regions", record_pooling())
    record_models()
