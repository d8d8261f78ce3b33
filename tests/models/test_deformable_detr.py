import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from scipy.optimize import linear_sum_assignment

from jaxdet import ops
from jaxdet.backbones import ChannelMapper
from jaxdet.errors import UserError
from jaxdet.losses import SetLoss
from jaxdet.models import Proposals, RefiningHeads
from jaxdet.structures import Images
from tests.helpers import random_batch, tiny_deformable, variables_of

MODEL = tiny_deformable(queries=Proposals(5), readout=RefiningHeads())
PIXELS = np.random.default_rng(0).integers(256, size=(2, 64, 192, 3), dtype=np.uint8)
IMAGES = Images(PIXELS, np.array([[64, 192], [32, 48]]))
_, TARGETS = random_batch([4, 2])


@pytest.fixture(scope="module")
def variables():
    return variables_of(MODEL)


@pytest.fixture(scope="module")
def outputs(variables):
    return jax.jit(MODEL.apply)(variables, IMAGES)


def test_a_new_model_proposes_its_anchors_on_a_wide_and_a_padded_image(outputs):
    layers, proposals = outputs
    for image, (height, width) in enumerate(IMAGES.sizes):
        expected = [
            (x + stride / 2, y + stride / 2, share * width, share * height)
            for stride, share in ((8, 0.05), (16, 0.1))
            for y in range(0, height, stride)
            for x in range(0, width, stride)
        ]
        boxes, logits, _, valid, *_ = proposals.layer((0, image))
        np.testing.assert_allclose(ops.xyxy_to_cxcywh(boxes[valid]), expected, atol=1e-3)
        best = np.argsort(-logits[valid, 0])[:5]
        np.testing.assert_allclose(layers.boxes[-1, image], boxes[valid][best], atol=1e-3)


def their_terms(boxes, logits, wanted):
    """The paper's loss for one image, with every object as one class, in NumPy and SciPy."""
    p = 1 / (1 + np.exp(-logits))
    as_object, as_background = -0.25 * (1 - p) ** 2 * np.log(p), -0.75 * p**2 * np.log(1 - p)
    a, b = wanted[:, None], boxes[None]
    shift, growth = (
        (a + np.roll(a, 2, -1) - b - np.roll(b, 2, -1))[..., :2] / 2,
        (a - b)[..., 2:] - (a - b)[..., :2],
    )
    l1 = abs(shift).sum(-1) + abs(growth).sum(-1)
    shared = (np.minimum(a, b)[..., 2:] - np.maximum(a, b)[..., :2]).clip(0).prod(-1)
    union = sum((x[..., 2:] - x[..., :2]).prod(-1) for x in (a, b)) - shared
    hull = (np.maximum(a, b)[..., 2:] - np.minimum(a, b)[..., :2]).prod(-1)
    giou = shared / union - (hull - union) / hull
    pairs = linear_sum_assignment(2 * (as_object - as_background) + 5 * l1 - 2 * giou)
    focal = as_background.sum() + (as_object - as_background)[pairs[1]].sum()
    return 2 * focal, 5 * l1[pairs].sum(), 2 * (1 - giou[pairs]).sum()


def test_the_proposal_loss_is_class_agnostic_covers_all_tokens_and_trains_the_encoder(
    variables, outputs
):
    def proposal_loss(variables):
        values = MODEL.apply(variables, IMAGES, TARGETS, True, method="loss").values
        terms = [values[f"loss_proposal_{name}"] for name in ("class", "l1", "giou")]
        return sum(terms), terms

    gradients, terms = jax.jit(jax.grad(proposal_loss, has_aux=True))(variables)
    expected = np.zeros(3)
    for image, extent in enumerate(np.tile(IMAGES.sizes[:, ::-1], 2)):
        boxes, logits, _, valid, *_ = jax.device_get(outputs[1].layer((0, image)))
        wanted = TARGETS.boxes[image][TARGETS.valid[image]]
        expected += their_terms(
            boxes[valid] / extent, logits[valid, 0].astype(float), wanted / extent
        )
    np.testing.assert_allclose(terms, expected / 6, rtol=1e-4)
    taught = {path[0] for path, g in flatten_dict(gradients["params"]).items() if g.any()}
    assert {"backbone", "neck", "encoder", "queries"} <= taught and not {
        "decoder",
        "readout",
    } & taught


@pytest.mark.long
def test_two_stages_take_a_softmax_loss_and_name_matches_by_their_tokens():
    model = MODEL.clone(criterion=SetLoss())

    def run(variables):
        layers, proposals = model.apply(variables, IMAGES)
        ranks = model.criterion.match(layers, TARGETS, IMAGES.sizes).query[-1]
        losses = model.apply(variables, IMAGES, TARGETS, False, method="loss")
        return losses, layers.boxes[-1], proposals.boxes[0], ranks

    losses, queries, tokens, ranks = jax.device_get(jax.jit(run)(variables_of(model)))
    assert np.isfinite(losses.total) and losses.values["loss_proposal_class"] > 0
    # A new model's queries keep the boxes that their tokens proposed.
    image, slot = np.nonzero(TARGETS.valid)
    by_token, by_rank = (
        tokens[image, losses.matches[image, slot]],
        queries[image, ranks[image, slot]],
    )
    np.testing.assert_allclose(by_token, by_rank, atol=1e-3)
    assert (losses.matches[~TARGETS.valid] == -1).all()


def test_more_stages_than_the_backbone_has_are_refused():
    with pytest.raises(UserError, match=r"neck\.stages is 4, but the backbone has only 3"):
        variables_of(MODEL.clone(neck=ChannelMapper(stages=4)))
