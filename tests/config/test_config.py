import json
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdet import backbones, config, matching, models, ops, recipes
from jaxdet.errors import UserError
from jaxdet.losses import Weighted
from jaxdet.training import StepDecay


def typed(*arguments):
    return recipes.detr().override(config.parse_overrides(arguments))


def test_typed_overrides():
    experiment = typed(
        "steps=1e3",
        "data=2024",
        "weights=None",
        "model.backbone.widths=8,16,32,64",
        "model.backbone=resnet18",
        "model.criterion.matcher=auction",
        "model.criterion.matcher.tolerance=0.5",
        "model.criterion.auxiliary=FALSE",
        "model.criterion.costs.l1.weight=3",
        "model.criterion.losses.giou.measure=ciou",
        "model.decode=TopK",
        "optimizer.schedule=StepDecay",
        "optimizer.groups.backbone.rate=.5",
        "optimizer.frozen=backbone/*,encoder/*",
        "augment=()",
    )
    assert (experiment.steps, experiment.epochs, experiment.minutes) == (1000, None, None)
    assert (experiment.data, experiment.weights, experiment.augment) == ("2024", None, ())
    assert experiment.model.backbone == backbones.resnet18().clone(widths=(8, 16, 32, 64))
    criterion = experiment.model.criterion
    assert (criterion.matcher.func, criterion.matcher.keywords) == (
        matching.auction,
        {"tolerance": 0.5},
    )
    assert (criterion.auxiliary, criterion.costs[1].weight, criterion.losses[2].measure) == (
        False,
        3,
        ops.ciou,
    )
    assert (experiment.model.decode, experiment.optimizer.schedule) == (models.TopK(), StepDecay())
    assert (experiment.optimizer.groups[0].rate, experiment.optimizer.frozen) == (
        0.5,
        ("backbone/*", "encoder/*"),
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("batchsize=2", "no setting 'batchsize'. Did you mean 'batch_size'"),
        ("model.critrion.matcher=greedy", "Did you mean 'criterion'"),
        ("model.criterion.costs.clas.weight=1", "Did you mean 'class'"),
        ("model.criterion.matcher=hungarain", "Did you mean 'hungarian'"),
        ("model.criterion.matcher=giou", "not a part that fits"),
        ("model.criterion.matcher.tolerance=1", "no setting 'tolerance'"),
        ("model.backbone=auction", "not a part that fits"),
        ("seed.x=1", "no setting 'x'"),
        ("seed", "key=value"),
        ("seed=1.5", "type int"),
        ("seed=-1", "seed must be"),
        ("steps=0", "steps must be above 0"),
        ("steps=1 minutes=1", "one of steps, epochs and minutes"),
        ("optimizer.learning_rate=fast", "type float"),
        ("optimizer.learning_rate=-1", "must not be negative"),
        ("model.num_classes=5", "follows from the data"),
        ("model.heads=7", "heads"),
        ("model.queries=0", "queries must be above 0"),
        ("model.dropout=1.5", "dropout"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        typed(*arguments.split())


@pytest.mark.parametrize("recipe", recipes.RECIPES.values())
def test_recipes_survive_storage(recipe):
    stored = json.dumps(config.describe(recipe()))
    assert config.rebuild(json.loads(stored)) == recipe()
    assert "jaxdet." not in stored and '"code"' not in stored


def scaled_by(factor):
    return lambda predictions, targets: factor * predictions.boxes


def test_foreign_values_in_a_custom_part_can_be_stored():
    values = (jnp.float32, nn.gelu, np.tanh, partial(jnp.add, 1), partial(jnp.add, 2))
    stored = json.loads(json.dumps(config.describe(values)))
    assert config.rebuild(stored, custom=values) == values and not config.scalars(values)


def test_custom_parts_are_told_apart_and_need_their_source():
    parts = (Weighted(scaled_by(1)), Weighted(scaled_by(2)), partial(matching.auction, tolerance=1))
    stored = json.loads(json.dumps(config.describe(parts)))
    assert stored[0] != stored[1] and stored[0] == config.describe(Weighted(scaled_by(1)))
    rebuilt = config.rebuild(stored, custom=parts)
    assert rebuilt[:2] == parts[:2] and rebuilt[2].keywords == {"tolerance": 1}
    with pytest.raises(UserError, match="--experiment"):
        config.rebuild(stored)


def test_a_users_namesake_does_not_stand_in_for_a_built_in_part():
    @config.part
    def greedy(cost, valid):
        return matching.auction(cost, valid)

    assert config.rebuild(config.describe(matching.greedy)) is matching.greedy
    with pytest.raises(UserError, match="custom part 'greedy'"):
        config.rebuild(config.describe(greedy))


def test_annotations_may_name_what_only_a_type_checker_imports():
    def matcher(cost: Tensor, by: float = 1.0, mask: Tensor | None = None):  # noqa: F821
        return cost * by

    path = "model.criterion.matcher"
    experiment = recipes.detr().override({path: matcher})
    changed = experiment.override(config.parse_overrides([f"{path}.by=3", f"{path}.mask=0"]))
    assert changed.model.criterion.matcher.keywords == {"by": 3.0, "mask": 0}
    with pytest.raises(UserError, match="type float"):
        experiment.override(config.parse_overrides([f"{path}.by=many"]))
