"""Where a decoder's matching queries come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet import ops
from jaxdet.config import part, require, require_positive
from jaxdet.layers.dense import Linear
from jaxdet.layers.features import for_each_cell
from jaxdet.layers.norms import LayerNorm
from jaxdet.layers.positions import sine_encoding
from jaxdet.layers.tokens import Tokens, Vectors
from jaxdet.losses import SetLoss
from jaxdet.losses.scoring import as_needed
from jaxdet.matching import Predictions
from jaxdet.models.heads import RARE, SMALL, SMALL_SIDE_LOGIT, Heads, raw_boxes
from jaxdet.precision import exact
from jaxdet.structures import Losses, Targets

_FINEST_ANCHOR, _MARGIN = 0.05, 0.01  # of the image
_UNMOVED = (0.0, 0.0, 0.0, 0.0)

MakeHeads = Callable[..., Heads]


class Start(NamedTuple):
    """Proposals are centres and sizes in fractions. `origins` are the tokens that queries were."""

    tokens: Tokens
    proposals: Predictions | None = None
    origins: Int[Array, "batch queries"] | None = None


class Queries(nn.Module, ABC):
    count: int = 300

    def __post_init__(self) -> None:
        require_positive(self, "count")
        super().__post_init__()

    @abstractmethod
    def __call__(self, memory: Tokens, heads: MakeHeads) -> Start: ...

    @nn.nowrap
    def losses(
        self, criterion: SetLoss, proposals: Predictions, targets: Targets, sizes: Array
    ) -> Losses:
        return criterion(proposals, targets, sizes)


@part
class LearnedQueries(Queries):
    """The same for every image. Each refers to a point."""

    @nn.compact
    def __call__(self, memory: Tokens, heads: MakeHeads) -> Start:
        batch, _, width = memory.content.shape
        table = self.param("embeddings", nn.initializers.normal(1), (self.count, 2 * width))
        positions, content = jnp.split(jnp.broadcast_to(table, (batch, *table.shape)), 2, axis=-1)
        with exact():
            points = nn.sigmoid(Linear(2, name="reference_offsets")(positions))
        return Start(Tokens(content, positions, references=points))


@part
class LearnedAnchors(Queries):
    """DAB-DETR: the same boxes for every image, at first small and strewn evenly."""

    @nn.compact
    def __call__(self, memory: Tokens, heads: MakeHeads) -> Start:
        def strewn(key: Array) -> Float[Array, "queries 4"]:
            centres = jax.random.logistic(key, (self.count, 2))
            return jnp.hstack([centres, jnp.full_like(centres, SMALL_SIDE_LOGIT)])

        batch, _, width = memory.content.shape
        boxes = jnp.tile(nn.sigmoid(self.param("anchors", strewn)), (batch, 1, 1))
        shared = self.param("content", nn.initializers.normal(1), (width,))
        content = jnp.tile(shared, (batch, self.count, 1))
        return Start(Tokens(content, jnp.zeros_like(content), references=boxes))


class _FromTokens(Queries):
    """Two stages: every encoded token proposes a box, and the likeliest become queries.

    An image with fewer than `count` tokens gets one query for each.
    """

    @nn.nowrap
    def features(self, memory: Tokens) -> tuple[Vectors, Callable[[Array], Array]]:
        """What each token proposes from, and the function from its raw numbers to its box."""
        require(memory.pyramid is not None, f"{type(self).__name__} needs a model with a neck.")
        assert memory.references is not None and memory.pyramid
        sides = _FINEST_ANCHOR * 2.0 ** jnp.arange(len(memory.pyramid.shapes))
        sides = for_each_cell(sides[:, None], memory.pyramid.shapes)
        anchors = jnp.concatenate(jnp.broadcast_arrays(memory.references, sides), axis=-1)
        # As published: an anchor at the very edge sees nothing, and proposes a fixed box.
        usable = ((anchors > _MARGIN) & (anchors < 1 - _MARGIN)).all(-1, keepdims=True)

        def to_boxes(raw: Float[Array, "batch tokens 4"]) -> Float[Array, "batch tokens 4"]:
            return jnp.where(usable, nn.sigmoid(raw + ops.inverse_sigmoid(anchors)), 1)

        x = Linear(memory.content.shape[-1], name="projection")(memory.content * usable)
        return LayerNorm(name="projection_norm")(x), to_boxes

    @nn.nowrap
    def best(
        self, logits: Float[Array, "batch tokens classes"], memory: Tokens
    ) -> tuple[Int[Array, "batch queries"], Bool[Array, "batch queries"]]:
        """The chosen tokens, and which of them are on the image."""
        assert memory.valid is not None
        ranks = jax.lax.stop_gradient(jnp.where(memory.valid, logits.max(-1), -jnp.inf))
        count = min(self.count, ranks.shape[-1])
        return jax.lax.top_k(ranks, count)[1], jnp.arange(count) < memory.valid.sum(
            1, keepdims=True
        )


@part
class Proposals(_FromTokens):
    """Deformable DETR's: all tokens learn objectness, and a query is its box's embedding."""

    @nn.compact
    def __call__(self, memory: Tokens, heads: MakeHeads) -> Start:
        (x, to_boxes), (batch, _, width) = self.features(memory), memory.content.shape
        with exact():  # or proposals would tie
            logits = Linear(1, SMALL, RARE, name="objectness")(x)
        proposals = Predictions(to_boxes(raw_boxes(x, _UNMOVED)), logits, valid=memory.valid)
        best, valid = self.best(logits, memory)
        boxes = jax.lax.stop_gradient(_rows(proposals.boxes, best))

        encoded = sine_encoding(boxes, width // 2).reshape(batch, -1, 2 * width)
        embedded = LayerNorm(name="embedding_norm")(Linear(2 * width, name="embedding")(encoded))
        positions, content = jnp.split(embedded, 2, axis=-1)
        return Start(Tokens(content, positions, valid, boxes), proposals, best)

    @nn.nowrap
    def losses(
        self, criterion: SetLoss, proposals: Predictions, targets: Targets, sizes: Array
    ) -> Losses:
        objects = targets._replace(labels=jnp.zeros_like(targets.labels))
        return criterion(as_needed(proposals, criterion.losses), objects, sizes)


class _Selection(_FromTokens):
    """Tokens are ranked by their best class, and only the chosen ones have a loss."""

    @abstractmethod
    def content(self, chosen: Vectors) -> Vectors: ...

    @nn.compact
    def __call__(self, memory: Tokens, heads: MakeHeads) -> Start:
        x, to_boxes = self.features(memory)
        raw = heads(_UNMOVED, name="head")(x)
        best, valid = self.best(raw.logits, memory)
        chosen = jax.tree.map(lambda y: _rows(y, best), raw._replace(boxes=to_boxes(raw.boxes)))
        content, boxes = self.content(_rows(x, best)), jax.lax.stop_gradient(chosen.boxes)
        tokens = Tokens(content, jnp.zeros_like(content), valid, boxes)
        return Start(tokens, chosen._replace(valid=valid), best)


@part
class MixedQueries(_Selection):
    """DINO's: boxes come from the image, and each rank has a learned content."""

    count: int = 900

    @nn.nowrap
    def content(self, chosen: Vectors) -> Vectors:
        table = self.param("embeddings", nn.initializers.normal(1), (self.count, chosen.shape[-1]))
        return jnp.broadcast_to(table[: chosen.shape[1]], chosen.shape)


@part
class EncoderQueries(_Selection):
    """RT-DETR's: the chosen tokens are the queries."""

    @nn.nowrap
    def content(self, chosen: Vectors) -> Vectors:
        return jax.lax.stop_gradient(chosen)


def _rows(x: Float[Array, "batch tokens n"], index: Int[Array, "batch queries"]) -> Array:
    return jnp.take_along_axis(x, index[..., None], axis=1)
