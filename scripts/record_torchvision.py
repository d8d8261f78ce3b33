"""Records what torchvision's FCOS and NMS compute, for the tests.

Run from the repository's root, with the `peers` extra: python -m scripts.record_torchvision
"""

import torch
import torchvision
from torchvision.models import detection, resnet
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FrozenBatchNorm2d, batched_nms, box_convert, nms
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from scripts.recording import MEAN, STD, rounded, save, summary
from tests.reference import FCOS_SIZE, seeded_batch, seeded_candidates, seeded_tensor

WIDTH, STRIDES = 64, (8, 16, 32, 64, 128)


def seeded_fcos() -> detection.FCOS:
    body = resnet.ResNet(resnet.BasicBlock, [1, 1, 1, 1], norm_layer=FrozenBatchNorm2d)
    stages = {"layer2": "0", "layer3": "1", "layer4": "2"}
    backbone = BackboneWithFPN(body, stages, [128, 256, 512], WIDTH, LastLevelP6P7(WIDTH, WIDTH))
    head = detection.fcos.FCOSHead(WIDTH, 1, 3, num_convs=2)
    model = detection.FCOS(backbone, 3, *FCOS_SIZE, MEAN.tolist(), STD.tolist(), head=head)
    state = {name: seeded_tensor(name, tuple(t.shape)) for name, t in model.state_dict().items()}
    state["head.regression_head.bbox_reg.bias"] += 2  # boxes large enough for NMS to matter
    model.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
    return model


def record_fcos() -> dict:
    model, (pixels, labels, boxes) = seeded_fcos(), seeded_batch(*FCOS_SIZE)
    images = list(torch.tensor(pixels).permute(0, 3, 1, 2) / 255)
    extent = torch.tensor(FCOS_SIZE[::-1] * 2)
    targets = [
        {
            "labels": torch.tensor(own),
            "boxes": box_convert(torch.tensor(b).float(), "cxcywh", "xyxy") * extent,
        }
        for own, b in zip(labels, boxes, strict=True)
    ]
    outputs = {}
    model.head.register_forward_hook(lambda _, __, output: outputs.update(output))
    terms = model.train()(images, targets)
    sum(terms.values()).backward()
    return {
        "torchvision": torchvision.__version__,
        "shapes": {name: tensor.shape for name, tensor in model.state_dict().items()},
        "outputs": {name: summary(name, x.detach().numpy()) for name, x in outputs.items()},
        "terms": {name: value.item() for name, value in terms.items()},
        "gradients": {name: summary(name, p.grad.numpy()) for name, p in model.named_parameters()},
        "detections": [
            {key: rounded(values[:40]) for key, values in found.items()}
            for found in model.eval()(images)
        ],
    }


def record_assignment(side: int = 1280) -> dict:
    """Each positive location's target, with boxes large enough for every level."""
    model, boxes = seeded_fcos(), torch.tensor(seeded_candidates(150, side)[0][:30])
    maps = [torch.zeros(1, 1, side // stride, side // stride) for stride in STRIDES]
    anchors = model.anchor_generator(ImageList(torch.zeros(1, 3, side, side), [(side, side)]), maps)
    model.head.compute_loss = lambda *arguments: arguments[-1][0]
    target = model.compute_loss([{"boxes": boxes}], {}, anchors, [x.numel() for x in maps])
    positives = torch.nonzero(target >= 0)[:, 0]
    return {"side": side, "locations": positives.tolist(), "targets": target[positives].tolist()}


def record_nms() -> dict:
    boxes, scores, labels = map(torch.tensor, seeded_candidates(300))
    return {
        str(threshold): {
            "one_class": nms(boxes, scores, threshold).tolist(),
            "by_class": batched_nms(boxes, scores, labels, threshold).tolist(),
        }
        for threshold in (0.1, 0.5, 0.7)
    }


if __name__ == "__main__":
    save("fcos", record_fcos() | {"assignment": record_assignment()})
    save("nms", record_nms())
