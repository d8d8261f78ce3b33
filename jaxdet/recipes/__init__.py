"""Named experiments. On the command line, `detr_tiny` is `detr-tiny`."""

from collections.abc import Callable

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
    )
    for recipe in family
}

__all__ = [
    "RECIPES",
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
    "fcos",
    "fcos_coco",
    "fcos_tiny",
    "quickstart",
    "rt_detr",
    "rt_detr_coco",
    "rt_detr_tiny",
]
