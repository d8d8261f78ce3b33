"""How the dense and two-stage families take more levels, other anchors and more target slots."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxdet import config, recipes
from jaxdet.data import open_dataset
from jaxdet.matching.anchors import shape_iou
from tests.helpers import random_batch
from tests.models.families import FAMILIES, batch_for

RECIPES = "retinanet", "ssd", "yolo", "centernet", "cornernet", "mask-rcnn"


def shapes_of(model, images):
    return jax.eval_shape(lambda: model.init(jax.random.key(0), images, method="detect"))


@pytest.mark.long
@pytest.mark.parametrize("name", [*RECIPES, "fcos"])
def test_one_override_adds_the_level_of_stride_4(name):
    model = recipes.RECIPES[name]().override({"model.neck.stages": 4}).model.clone(num_classes=2)
    images, finest = random_batch([1], side=64)[0], []

    def levels(bound):
        finest.append(bound.neck(bound.backbone(images), bound.width)[0].stride)

    jax.eval_shape(lambda v: model.apply(v, method=levels), shapes_of(model, images))
    assert finest == [4]


def test_the_rule_fits_anchors_at_the_runs_image_size():
    records = open_dataset("shapes").split().records
    base = recipes.retinanet_tiny().override(image_size=256, compute=1)
    plan = replace(base, rules=(recipes.anchors_for_the_objects,)).adapted(records)
    sides = 2 * np.vstack([r.boxes[:, 2:] - r.boxes[:, :2] for r in records])
    assert shape_iou(sides, np.array(plan.model.anchors.sizes)).max(1).mean() > 0.8
    assert config.rebuild(config.describe(plan)) == plan


@pytest.mark.long
@pytest.mark.parametrize("name", [*RECIPES, "yolo-v3", "fcos"])
def test_memory_for_more_slots_does_not_grow_with_the_classes(name):
    def working_bytes(classes, slots):
        model = FAMILIES[name].clone(num_classes=classes)
        images, targets = batch_for(model, [3], side=128)
        targets = jax.tree.map(lambda x: x.repeat(slots // 16, axis=1), targets)

        def loss(variables, *batch):
            return model.apply(variables, *batch, False, method="loss").total

        step = jax.jit(jax.grad(loss)).lower(shapes_of(model, images), images, targets)
        return step.compile().memory_analysis().temp_size_in_bytes

    one_array = (128 // 8) ** 2 * 256 * 200 * 4  # cells x slots x classes, on one level
    assert working_bytes(200, 256) - working_bytes(200, 16) < one_array / 4
