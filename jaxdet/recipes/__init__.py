"""Named experiments. On the command line, `detr_tiny` is `detr-tiny`."""

from collections.abc import Callable

from jaxdet.recipes.anchor_family import (
    anchors_for_the_objects,
    retinanet,
    retinanet_coco,
    retinanet_tiny,
    ssd,
    ssd_coco,
    ssd_tiny,
)
from jaxdet.recipes.denoising_family import (
    dino,
    dino_coco,
    dino_tiny,
    dn_detr,
    dn_detr_coco,
    dn_detr_tiny,
    rt_detr,
    rt_detr_coco,
    rt_detr_tiny,
)
from jaxdet.recipes.dense_family import fcos, fcos_coco, fcos_tiny
from jaxdet.recipes.detr_family import (
    deformable_detr,
    deformable_detr_coco,
    deformable_detr_tiny,
    detr,
    detr_coco,
    detr_tiny,
    quickstart,
)
from jaxdet.recipes.fastest import fast
from jaxdet.recipes.keypoint_family import (
    centernet,
    centernet_coco,
    centernet_tiny,
    cornernet,
    cornernet_coco,
    cornernet_tiny,
)
from jaxdet.recipes.prompted_family import owl_vit
from jaxdet.recipes.two_stage_family import (
    cascade_rcnn,
    cascade_rcnn_coco,
    cascade_rcnn_tiny,
    faster_rcnn,
    faster_rcnn_coco,
    faster_rcnn_tiny,
    mask_rcnn,
    mask_rcnn_coco,
    mask_rcnn_tiny,
)
from jaxdet.recipes.yolo_family import yolo, yolo_coco, yolo_tiny
from jaxdet.training import Experiment

RECIPES: dict[str, Callable[[], Experiment]] = {
    recipe.__name__.replace("_", "-"): recipe
    for family in (
        (quickstart, fast),
        (detr, detr_tiny, detr_coco),
        (deformable_detr, deformable_detr_tiny, deformable_detr_coco),
        (dn_detr, dn_detr_tiny, dn_detr_coco),
        (dino, dino_tiny, dino_coco),
        (rt_detr, rt_detr_tiny, rt_detr_coco),
        (fcos, fcos_tiny, fcos_coco),
        (retinanet, retinanet_tiny, retinanet_coco),
        (ssd, ssd_tiny, ssd_coco),
        (yolo, yolo_tiny, yolo_coco),
        (centernet, centernet_tiny, centernet_coco),
        (cornernet, cornernet_tiny, cornernet_coco),
        (faster_rcnn, faster_rcnn_tiny, faster_rcnn_coco),
        (cascade_rcnn, cascade_rcnn_tiny, cascade_rcnn_coco),
        (mask_rcnn, mask_rcnn_tiny, mask_rcnn_coco),
        (owl_vit,),
    )
    for recipe in family
}

__all__ = [
    "RECIPES",
    "anchors_for_the_objects",
    "cascade_rcnn",
    "cascade_rcnn_coco",
    "cascade_rcnn_tiny",
    "centernet",
    "centernet_coco",
    "centernet_tiny",
    "cornernet",
    "cornernet_coco",
    "cornernet_tiny",
    "deformable_detr",
    "deformable_detr_coco",
    "deformable_detr_tiny",
    "detr",
    "detr_coco",
    "detr_tiny",
    "dino",
    "dino_coco",
    "dino_tiny",
    "dn_detr",
    "dn_detr_coco",
    "dn_detr_tiny",
    "fast",
    "faster_rcnn",
    "faster_rcnn_coco",
    "faster_rcnn_tiny",
    "fcos",
    "fcos_coco",
    "fcos_tiny",
    "mask_rcnn",
    "mask_rcnn_coco",
    "mask_rcnn_tiny",
    "owl_vit",
    "quickstart",
    "retinanet",
    "retinanet_coco",
    "retinanet_tiny",
    "rt_detr",
    "rt_detr_coco",
    "rt_detr_tiny",
    "ssd",
    "ssd_coco",
    "ssd_tiny",
    "yolo",
    "yolo_coco",
    "yolo_tiny",
]
