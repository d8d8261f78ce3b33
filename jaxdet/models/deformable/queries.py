"""Where a deformable decoder's queries come from."""

from abc import ABC, abstractmethod

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxdet import ops
from jaxdet.config import part, require_positive
from jaxdet.layers.dense import Linear
from jaxdet.layers.features import for_each_cell
from jaxdet.layers.norms import LayerNorm
from jaxdet.layers.positions import sine_encoding
from jaxdet.layers.tokens import Tokens
from jaxdet.matching import Predictions
from jaxdet.models.heads import RARE, SMALL, raw_boxes
from jaxdet.precision import exact

_FINEST_ANCHOR, _MARGIN = 0.05, 0.01  # of the image


class Queries(nn.Module, ABC):
    count: int = 300

    def __post_init__(self) -> None:
        require_positive(self, "count")
        super().__post_init__()

    @abstractmethod
    def __call__(self, memory: Tokens) -> tuple[Tokens, Predictions | None]:
        """The queries, and any proposals to train, as centres and sizes in fractions."""

    @nn.nowrap
    def origins(self, proposals: Predictions) -> Int[Array, "batch queries"]:
        """Which proposals become the queries."""
        assert proposals.valid is not None
        ranks = jnp.where(proposals.valid, proposals.logits[..., 0], -jnp.inf)
        return jax.lax.top_k(jax.lax.stop_gradient(ranks), min(self.count, ranks.shape[-1]))[1]


@part
class LearnedQueries(Queries):
    """The same for every image. Each refers to a point."""

    @nn.compact
    def __call__(self, memory: Tokens) -> tuple[Tokens, None]:
        batch, _, width = memory.content.shape
        table = self.param("embeddings", nn.initializers.normal(1), (self.count, 2 * width))
        positions, content = jnp.split(jnp.broadcast_to(table, (batch, *table.shape)), 2, axis=-1)
        with exact():
            points = nn.sigmoid(Linear(2, name="reference_offsets")(positions))
        return Tokens(content, positions, references=points), None


@part
class Proposals(Queries):
    """Two stages: every encoded token proposes a box, and the likeliest objects become queries.

    An image with fewer than `count` tokens gets one query for each.
    """

    @nn.compact
    def __call__(self, memory: Tokens) -> tuple[Tokens, Predictions]:
        proposals, (batch, _, width) = self._propose(memory), memory.content.shape
        assert memory.valid is not None
        best = self.origins(proposals)
        boxes = jax.lax.stop_gradient(jnp.take_along_axis(proposals.boxes, best[..., None], axis=1))

        encoded = sine_encoding(boxes, width // 2).reshape(batch, -1, 2 * width)
        embedded = LayerNorm(name="embedding_norm")(Linear(2 * width, name="embedding")(encoded))
        positions, content = jnp.split(embedded, 2, axis=-1)
        valid = jnp.arange(best.shape[1]) < memory.valid.sum(1, keepdims=True)  # they rank first
        return Tokens(content, positions, valid, boxes), proposals

    @nn.nowrap
    def _propose(self, memory: Tokens) -> Predictions:
        assert memory.references is not None and memory.pyramid
        sides = _FINEST_ANCHOR * 2.0 ** jnp.arange(len(memory.pyramid.shapes))
        sides = for_each_cell(sides[:, None], memory.pyramid.shapes)
        anchors = jnp.concatenate(jnp.broadcast_arrays(memory.references, sides), axis=-1)
        # As published: an anchor at the very edge sees nothing, and proposes a fixed box.
        usable = ((anchors > _MARGIN) & (anchors < 1 - _MARGIN)).all(-1, keepdims=True)

        x = Linear(memory.content.shape[-1], name="projection")(memory.content * usable)
        x = LayerNorm(name="projection_norm")(x)
        boxes = nn.sigmoid(raw_boxes(x, (0, 0, 0, 0)) + ops.inverse_sigmoid(anchors))
        with exact():  # or proposals would tie
            logits = Linear(1, SMALL, RARE, name="objectness")(x)
        return Predictions(jnp.where(usable, boxes, 1), logits, valid=memory.valid)
