"""Against transformers, on a padded batch of two images that it saw one at a time."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict
from PIL import Image

import jaxdet
from jaxdet import config, ops, weights
from jaxdet.errors import UserError
from tests.helpers import recorded, write_json
from tests.reference import RT_DETR_SIZES
from tests.weights.parity import assert_gradients, checkpoint, padded_batch, seeded_tensors

IMAGES, TARGETS = padded_batch(RT_DETR_SIZES)
KINDS = ["basic", pytest.param("bottleneck", marks=pytest.mark.long)]


def converted(kind, folder, **changes):
    expected = recorded(f"rt_detr_{kind}")
    files = checkpoint(folder, expected["config"] | changes, seeded_tensors(expected))
    found = weights.convert(files)
    return expected, files, found.model, unflatten_dict(found.variables, sep="/")


@pytest.mark.parametrize("kind", KINDS)
def test_the_proposals_and_every_layer(kind, tmp_path):
    """Detection folds each pair of branches into one convolution, which transformers does not."""
    expected, _, model, variables = converted(kind, tmp_path)
    layers, proposals = jax.jit(model.apply)(variables, IMAGES)
    found = jax.tree.map(lambda *each: np.concatenate(each), proposals, layers)
    boxes = ops.xyxy_to_cxcywh(found.boxes / np.tile(IMAGES.sizes[:, None, ::-1], 2))
    for index, image in enumerate(expected["images"]):
        np.testing.assert_allclose(found.logits[:, index], image["logits"], atol=2e-4)
        np.testing.assert_allclose(boxes[:, index], image["boxes"], atol=2e-5)


@pytest.mark.long
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("kind", KINDS)
def test_the_loss_and_its_gradients(kind, tmp_path):
    expected, files, model, variables = converted(kind, tmp_path / "weights")
    model = config.override(model, {"readout.look_forward_twice": False})  # as in transformers

    def loss(params):
        return model.apply(
            variables | {"params": params}, IMAGES, TARGETS, False, method="loss"
        ).total

    value, gradients = jax.jit(jax.value_and_grad(loss))(variables["params"])
    assert value == pytest.approx(expected["loss"], rel=1e-5)
    gradients = flatten_dict({"params": gradients}, sep="/")
    assert_gradients(gradients, files, expected["gradients"], tmp_path)


@pytest.mark.long
def test_a_checkpoint_stretches_images_and_can_stop_after_any_layer(tmp_path):
    _, _, model, variables = converted("basic", tmp_path)
    write_json(tmp_path / "preprocessor_config.json", {"size": {"height": 64, "width": 64}})
    image = Image.fromarray(IMAGES.pixels[1, :96, :160])
    square = np.asarray(image.resize((64, 64), Image.Resampling.BILINEAR))
    layers, _ = jax.jit(model.apply)(variables, IMAGES._make([square[None], np.array([[64, 64]])]))
    for count in (1, 2):
        predictor = jaxdet.load(tmp_path, overrides={"model.inference_layers": count})
        (found,) = predictor.predict(image, threshold=0)
        best = layers.boxes[count - 1, 0, layers.logits[count - 1, 0].max(-1).argmax()]
        np.testing.assert_allclose(
            found.boxes[0], best.clip(0, 64) * np.array([2.5, 1.5] * 2), atol=0.01
        )


def test_unsupported_settings_are_refused(tmp_path):
    with pytest.raises(UserError, match="encoder_hidden_dim is 384"):
        converted("basic", tmp_path, encoder_hidden_dim=384)
