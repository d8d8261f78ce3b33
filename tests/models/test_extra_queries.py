import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdet import ops
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer
from jaxdet.losses import L1Loss, SetLoss
from jaxdet.matching import L1Cost, Predictions
from jaxdet.models import ContrastiveDenoising, Denoising, OneToMany, QueryGroups
from jaxdet.models.querying.extras import extend
from tests.helpers import (
    assert_trees_close,
    random_batch,
    tiny_detr,
    tiny_dino,
    tiny_dn_detr,
    tiny_rt_detr,
    variables_of,
)

OBJECTS = [0, 1, 3, 16]  # the last has more than there are slots for
IMAGES, TARGETS = random_batch(OBJECTS)
KEY = jax.random.key(0)


class Host(nn.Module):
    """Extends two matching queries, and predicts for each query the box that it refers to."""

    extras: tuple
    num_classes: int = 3

    @nn.compact
    def __call__(self):
        content = jnp.broadcast_to(jnp.arange(2.0)[:, None], (4, 2, 8))
        matching = Tokens(content, content, references=jnp.full((4, 2, 4), 0.5))
        extended = extend(self, self.extras, matching, TARGETS, IMAGES.sizes)
        tokens, criterion = extended.tokens, SetLoss(costs=(L1Cost(),), losses=(L1Loss(1.0),))
        boxes = 32 * ops.cxcywh_to_xyxy(tokens.references)
        layers = Predictions(boxes, tokens.content[..., :3], valid=tokens.valid).layer(None)
        losses = extended.losses(criterion, layers, TARGETS, IMAGES.sizes)
        return tokens, [extra.groups for extra in extended.extras.values()], losses.terms


def run(*extras):
    return jax.device_get(jax.jit(lambda: Host(extras).init_with_output(KEY)[0])())


def test_nothing_leaks_into_the_matching_queries_or_another_group():
    tokens, groups, _ = run(ContrastiveDenoising(count=7), QueryGroups(2), OneToMany(2, 2))
    group = np.hstack([np.zeros((4, 2), int), *(100 * n + g for n, g in enumerate(groups, 1))])[2]
    valid, layers = tokens.valid[2], Transformer(2, 2, 8, 0)

    def outputs(content):
        own = Tokens(content, 0.0, valid[None], visible=tokens.visible[2:3])
        return layers.init_with_output(KEY, own, train=False)[0][-1].content[0, :, 0]

    start = np.random.default_rng(0).normal(size=(1, len(group), 8)).astype(np.float32)
    hears = np.asarray(jax.jit(jax.jacfwd(outputs))(start)).any(axis=(1, 3))
    is_denoising = group // 100 == 1
    allowed = (group[:, None] == group) | (is_denoising[:, None] & (group == 0))
    assert len(set(group[valid])) == 1 + 2 + 2 + 1
    assert (hears == (allowed & valid))[valid].all()


def test_groups_fill_the_slots_and_every_object_counts_once():
    tokens, _, terms = run(Denoising(count=7, box_noise=0.0))
    assert tokens.valid[:, 2:].sum(1).tolist() == [0, 5, 6, 7]
    assert terms["denoising_l1"].normaliser == pytest.approx(0 + 1 + 3 + 7)
    assert terms["denoising_l1"].total == pytest.approx(0, abs=1e-5)  # each has its own object
    assert len(np.unique(tokens.references[3, 2:], axis=0)) == 7


def test_contrastive_noise_moves_edges_within_half_a_side_and_twins_beyond():
    tokens, _, terms = run(ContrastiveDenoising(count=200, box_noise=0.2))
    box = TARGETS.boxes[1, 0] / 32
    moved = np.asarray(ops.cxcywh_to_xyxy(tokens.references[1, 2:]))
    near, far = np.split((moved - box) / np.tile(0.2 * (box[2:] - box[:2]) / 2, 2), 2)
    assert 0.95 < abs(near).max() <= 1 and abs(near.mean()) < 0.1
    inside = np.split((moved > 1e-3) & (moved < 0.999), 2)[1]
    assert 0.999 <= abs(far[inside]).min() < 1.05 and 1.95 < abs(far).max() <= 2.001
    assert terms["denoising_l1"].normaliser == pytest.approx(sum(OBJECTS))  # twins are background
    usual = np.unique(tokens.content[1, 2:], axis=0, return_counts=True)[1].max() / 400
    assert usual == pytest.approx(1 - 0.25 * 2 / 3, abs=0.05)


def test_copies_are_matched_group_by_group_or_several_to_an_object():
    _, _, terms = run(QueryGroups(3), OneToMany(times=4, repeats=2))
    counts = {name: term.normaliser for name, term in terms.items()}
    assert counts == {"l1": 0 + 1 + 2 + 2, "groups_l1": 3 * 5, "many_l1": 0 + 2 + 6 + 8}
    assert terms["groups_l1"].total == pytest.approx(3 * terms["l1"].total)


@pytest.mark.long
@pytest.mark.parametrize(
    "model",
    [
        tiny_dino(extras=(ContrastiveDenoising(count=8), OneToMany(2, 2))),
        tiny_dn_detr(),
        tiny_rt_detr(),
        tiny_detr(extras=(QueryGroups(2),)),
    ],
    ids=["dino", "dn-detr", "rt-detr", "detr"],
)
def test_extras_change_no_matching_loss_and_any_number_of_objects_trains(model):
    rng = np.random.default_rng(0)
    variables = jax.tree.map(
        lambda x: x + np.float32(0.05 * rng.normal(size=x.shape)), variables_of(model)
    )

    def loss(variables, train):
        losses = model.apply(variables, IMAGES, TARGETS, train, method="loss", rngs=KEY)
        return losses.total, losses.values

    gradients, extended = jax.jit(jax.grad(loss, has_aux=True), static_argnums=1)(variables, True)
    _, plain = jax.jit(loss, static_argnums=1)(variables, False)
    assert plain.pop("loss") < extended["loss"]
    assert_trees_close({name: extended[name] for name in plain}, plain, rtol=1e-4)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert all(leaf.any() for leaf in jax.tree.leaves(gradients["params"]["extras_0"]))
