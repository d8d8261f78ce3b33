"""What every family owes to the trainer, to a run folder and to an export.

The everyday tests take a few cases of this table, and the long ones take the rest.
"""

from functools import cache, partial

import jax
import numpy as np
import pytest

import jaxdet
from jaxdet import parallel, precision
from jaxdet.data import Category, Sizing, open_dataset
from jaxdet.inference import standalone
from jaxdet.inference.model import ModelPredictor
from jaxdet.structures import Images
from jaxdet.training import Experiment, Sgd
from jaxdet.training.checkpoints import Checkpoints
from jaxdet.training.gradients import Part, whole_batch
from jaxdet.training.state import State
from tests.helpers import assert_trees_close, first_devices
from tests.models.families import FAMILIES, batch_for, stirred_variables

CLASSES = tuple(Category(name, id) for id, name in enumerate("abc"))
variables_of = cache(lambda name: stirred_variables(FAMILIES[name]))


def keeps_its_results_on_any_canvas_and_beside_any_image(model, variables, folder):
    @jax.jit
    def first_image(images, targets):
        found = model.apply(variables, images, method="detect")
        alone = jax.tree.map(lambda x: x[:1], (images, targets))
        losses = model.apply(variables, *alone, False, method="loss")
        return jax.tree.map(lambda x: x[0], found), losses.values, losses.taught

    pixels = np.random.default_rng(0).integers(256, size=(2, 64, 96, 3), dtype=np.uint8)
    _, targets = batch_for(model, [3, 1], side=21)
    alone = first_image(Images(pixels[:1, :21, :45], np.array([[21, 45]])), targets)
    together = first_image(Images(pixels, np.array([[21, 45], [64, 96]])), targets)
    assert alone[0].valid.all() and alone[2].any()
    assert_trees_close(together, alone, atol=1e-4, rtol=1e-5)


def learns_only_background_from_empty_images(model, variables, folder):
    images, targets = batch_for(model, [0, 0])
    targets.boxes[:], targets.labels[:] = np.nan, 99

    def loss(params):
        own, key = variables | {"params": params}, jax.random.key(0)
        losses = model.apply(own, images, targets, True, method="loss", rngs=key)
        return losses.total, {name: term.value for name, term in losses.terms.items()}

    gradients, terms = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
    gradients = jax.tree.leaves(gradients)
    assert all(np.isfinite(g).all() for g in gradients) and any(g.any() for g in gradients)
    background = "object" if "object" in terms else "class"
    for name, value in terms.items():
        assert (value > 0) == (name.endswith(background) and "denoising" not in name)


def gradient_on(count, products, model, variables):
    """With sampling and noise held still, and BatchNorm training."""
    state, devices = State.create(variables, Sgd()), first_devices(count)

    def forward(weights, part):
        with precision.products_in(products):
            inputs = state.variables_with(weights), part.images, part.targets, False
            losses, changed = model.apply(*inputs, method="loss", mutable="batch_stats")
        return losses, dict(changed).get("batch_stats", {})

    def step(live, images, targets):
        gradients, losses, _ = whole_batch(forward, live, Part(None, images, targets), 1)
        return gradients, losses.total

    batch = devices.split(batch_for(model, [0, 0, 1, 9]))
    gradients, loss = parallel.one_copy(devices.map(step)(devices.replicate(state.live), *batch))
    return np.concatenate([x.ravel() for x in gradients.values()]), loss


def has_one_gradient_on_two_devices_and_nearly_so_in_bfloat16(model, variables, folder):
    (one, loss), (two, same), (half, near) = (
        gradient_on(*case, model, variables)
        for case in ((1, precision.FULL), (2, precision.FULL), (2, precision.HALF))
    )
    assert same == pytest.approx(loss, rel=1e-4)
    assert near == pytest.approx(loss, rel=0.05)
    assert np.linalg.norm(two - one) < 1e-3 * np.linalg.norm(one)
    assert half.dtype == np.float32 and near != loss
    assert half @ one > 0.8 * np.linalg.norm(half) * np.linalg.norm(one)


def is_trained_saved_and_loaded(model, variables, folder):
    shapes = open_dataset("shapes")
    few = type(shapes)("few", shapes.classes, {n: s.spread(4) for n, s in shapes.splits.items()})
    plan = Experiment(model, few, image_size=64, batch_size=2, steps=2, evaluations=1)
    run = jaxdet.train(plan, folder)
    loaded = jaxdet.load(run)
    assert loaded.model == model
    stored = Checkpoints(run.checkpoint_folder).latest()["variables"]
    if stored.pop("prompts", None):  # a predictor holds their embeddings in place of the tower
        stored["prompts"], _ = loaded.variables["prompts"], stored["params"].pop("text")
    assert_trees_close(loaded.variables, stored)
    assert loaded.evaluate(few)["AP"] == pytest.approx(run.validations()[-1]["AP"], abs=1e-6)
    (found,) = loaded.predict(np.zeros((30, 90, 3), np.uint8) + np.arange(3, dtype=np.uint8), 0)
    assert (found.boxes <= (90, 30, 90, 30)).all() and (found.boxes >= 0).all()
    assert (found.masks is not None) == model.needs.masks


def exports(format, model, variables, folder):
    source = ModelPredictor(model, variables, CLASSES, Sizing(64 if format == "onnx" else 96))
    assert jaxdet.export(source, folder, format, square=format == "onnx").agreement > 0.95
    image = np.asarray(open_dataset("shapes").split().records[0].image())[:70]
    (found,), (wanted,) = standalone.Detector(folder).predict([image], 0), source.predict(image, 0)
    assert found["names"][0] == wanted.names[0]
    np.testing.assert_allclose(found["boxes"][0], wanted.boxes[0], atol=1e-2)
    np.testing.assert_allclose(found["scores"][0], wanted.scores[0], atol=1e-5)
    if model.needs.masks:
        np.testing.assert_allclose(found["masks"][0], wanted.mask_grids[0], atol=1e-4)
        np.testing.assert_array_equal(
            jaxdet.load(folder).predict(image, 0)[0].masks[0], wanted.masks[0]
        )


DUTIES = {
    "canvas": keeps_its_results_on_any_canvas_and_beside_any_image,
    "empty": learns_only_background_from_empty_images,
    "devices": has_one_gradient_on_two_devices_and_nearly_so_in_bfloat16,
    "saved": is_trained_saved_and_loaded,
    "stablehlo": partial(exports, "stablehlo"),
    "onnx": partial(exports, "onnx"),
}
EVERYDAY = {"detr-canvas", "detr-empty", "centernet-canvas", "retinanet-empty"}


@pytest.mark.parametrize(
    ("family", "duty"),
    [
        pytest.param(family, duty, marks=() if f"{family}-{duty}" in EVERYDAY else pytest.mark.long)
        for family in FAMILIES
        for duty in DUTIES
    ],
)
def test_the_contract(family, duty, tmp_path):
    DUTIES[duty](FAMILIES[family], variables_of(family), tmp_path)
