import jax
import pytest

from jaxdet import config, parallel, recipes
from jaxdet.data import open_dataset
from jaxdet.data.record import Annotation, Listed, Objects, make_records
from scripts.size_coco_steps import CALLBACK, abstract_step, exported
from tests.helpers import tiny_deformable, tiny_experiment

ON_COCO = [name for name in recipes.RECIPES if name.endswith("-coco")]


@pytest.mark.parametrize("name", recipes.RECIPES)
def test_every_recipe_can_be_stored(name):
    experiment = recipes.RECIPES[name]()
    assert config.rebuild(config.describe(experiment)) == experiment


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.long if recipe().weights else ())
        for name, recipe in recipes.RECIPES.items()
        if name not in ON_COCO
    ],
)
def test_the_smaller_recipes_trace_a_step(name):
    experiment = recipes.RECIPES[name]().override(image_size=64, batch_size=1, precision="float32")
    step, arguments = abstract_step(experiment, parallel.Devices.sharing(1))
    after, report = jax.eval_shape(step, *arguments)
    assert after.live.params.keys() == arguments[0].live.params.keys()
    assert "loss_class" in report.values


@pytest.mark.parametrize(
    "experiment",
    [
        pytest.param(tiny_experiment("").override(model=tiny_deformable(dropout=0.1)), id="tiny"),
        *(pytest.param(recipes.RECIPES[n](), id=n, marks=pytest.mark.long) for n in ON_COCO),
    ],
)
def test_the_step_lowers_for_accelerators_without_a_host_callback(experiment):
    step, arguments = abstract_step(experiment, parallel.Devices.all())
    for platform in ("cuda", "tpu"):
        module = exported(step, arguments, platform)
        assert not CALLBACK.search(module) and "xbf16>" in module and "all_reduce" in module


def images_of(size, *sides):
    """One image, with a square of each side in each class."""
    objects = [Annotation((0, 0, s, s), label) for label, own in enumerate(sides) for s in own]
    return make_records([Listed(0, "0.png", None, size)], Objects.of([objects]))


@pytest.mark.parametrize(
    ("records", "compute", "expected"),
    [
        (images_of((480, 640), [44, 200]), 5, (320, 4, 64, 1)),
        (images_of((480, 640), [44], [200] * 50), 5, (320, 4, 64, 1)),  # a rare class counts
        (images_of((480, 640), [300]), 5, (256, 8, 64, 1)),
        (images_of((4000, 3000), [20]), 5, (416, 2, 64, 1)),
        (images_of((4000, 3000), [20]), 80, (832, 2, 128, 1)),
        (images_of((380, 300), [4]), 80, (384, 8, 128, 1)),
        (images_of((480, 640)), 5, (320, 4, 64, 1)),
        (images_of((480, 640), [44]), 3, (288, 4, 64, 4)),
    ],
)
def test_fast_adapts_to_the_objects_and_the_budget(records, compute, expected):
    plan = recipes.fast().override(compute=compute).adapted(records)
    assert (plan.image_size, plan.batch_size, plan.model.width, plan.echo) == expected
    assert ("backbone/*" in plan.optimizer.frozen) == (plan.echo > 1)


def test_fast_does_not_freeze_a_random_backbone():
    plan = recipes.fast().override(weights=None).adapted(images_of((480, 640), [44]))
    assert (plan.optimizer.frozen, plan.optimizer.groups, plan.echo) == ((), (), 1)


@pytest.mark.parametrize(
    ("images", "compute", "least"), [(300, 5, 0.7), (500, 5, 0.85), (500, 9, 0.7)]
)
def test_fast_jitters_more_where_it_repeats_its_images_more(images, compute, least):
    plan = recipes.fast().override(compute=compute).adapted([*images_of((48, 64), [9])] * images)
    assert plan.augment[-1].smallest == least


@pytest.mark.parametrize(
    ("length", "echo"),
    [({"minutes": 4, "compute": 4}, 4), ({"minutes": 4, "compute": 8}, 1), ({}, 1)],
)
def test_detr_freezes_its_backbone_only_for_a_few_minutes(length, echo):
    plan = recipes.detr().override(length).adapted([])
    assert (plan.echo, "backbone/*" in plan.optimizer.frozen) == (echo, echo > 1)


def test_mask_rcnn_drops_its_mask_head_on_data_without_masks():
    plan = recipes.mask_rcnn_tiny().override(compute=1)
    assert plan.adapted(open_dataset("shapes").split().records).model.needs.masks
    assert plan.adapted(images_of((48, 64), [9])).model.masks is None
