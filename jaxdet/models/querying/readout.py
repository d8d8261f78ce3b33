"""How each layer of a decoder predicts, and where the next one looks."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import ops
from jaxdet.config import part, require
from jaxdet.layers.dense import Mlp
from jaxdet.layers.norms import LayerNorm
from jaxdet.layers.positions import sine_encoding
from jaxdet.layers.tokens import Tokens, Vectors
from jaxdet.matching import Predictions
from jaxdet.models.heads import SMALL_SIDE_LOGIT, Heads
from jaxdet.precision import exact

Layer = Callable[[Tokens], Tokens]


class Readout(nn.Module, ABC):
    @abstractmethod
    def __call__(
        self, queries: Tokens, layers: list[Layer], heads: Callable[..., Heads]
    ) -> list[Predictions]:
        """Runs the layers. Boxes are centres and sizes, in fractions of the image."""


@part
class SharedHeads(Readout):
    """All layers look around the first references, and share one pair of heads."""

    @nn.compact
    def __call__(
        self, queries: Tokens, layers: list[Layer], heads: Callable[..., Heads]
    ) -> list[Predictions]:
        head, predictions = heads(_initial_box(queries), name="head0"), []
        for layer in layers:
            queries = layer(queries)
            predictions.append(_predict(head, queries))
        return predictions


@part
class RefiningHeads(Readout):
    """Each layer looks within the box of the one before, and corrects it with heads of its own."""

    @nn.compact
    def __call__(
        self, queries: Tokens, layers: list[Layer], heads: Callable[..., Heads]
    ) -> list[Predictions]:
        predictions = []
        for index, layer in enumerate(layers):
            queries = layer(queries)
            predictions.append(_predict(heads(_initial_box(queries), name=f"head{index}"), queries))
            queries = queries._replace(references=jax.lax.stop_gradient(predictions[-1].boxes))
        return predictions


class _BoxReadout(Readout):
    """A query's position is the embedding of its box, which each layer corrects.

    With `look_forward_twice`, a layer's correction also learns from the next layer's loss.
    """

    look_forward_twice: bool = True

    @nn.nowrap
    def refine(
        self,
        queries: Tokens,
        layers: list[Layer],
        embed: Callable[[Float[Array, "batch queries 4"]], Vectors],
        heads: list[Heads],
        before_heads: Callable[[Vectors], Vectors],
    ) -> list[Predictions]:
        boxes, predictions = queries.references, []
        require(
            boxes is not None and boxes.shape[-1] == 4,
            f"{type(self).__name__} needs queries that are boxes, such as LearnedAnchors.",
        )
        for layer, head in zip(layers, heads, strict=True):
            assert queries.references is not None
            queries = layer(queries._replace(positions=embed(queries.references)))
            shown = queries._replace(content=before_heads(queries.content), references=boxes)
            predictions.append(_predict(head, shown))
            boxes = _predict(head, queries).boxes
            queries = queries._replace(references=jax.lax.stop_gradient(boxes))
            boxes = boxes if self.look_forward_twice else queries.references
        return predictions


@part
class SharedBoxHeads(_BoxReadout):
    """DAB-DETR's and DINO's: boxes are embedded as waves, and all layers share their heads."""

    @nn.compact
    def __call__(
        self, queries: Tokens, layers: list[Layer], heads: Callable[..., Heads]
    ) -> list[Predictions]:
        width = queries.content.shape[-1]
        mlp, head = (
            Mlp((width,), width, name="positions"),
            heads(_initial_box(queries), name="head0"),
        )

        def embed(boxes: Float[Array, "batch queries 4"]) -> Vectors:
            return mlp(sine_encoding(boxes, width // 2).reshape(*boxes.shape[:2], -1))

        return self.refine(
            queries, layers, embed, [head] * len(layers), LayerNorm(name="last_norm")
        )


@part
class SeparateBoxHeads(_BoxReadout):
    """RT-DETR's: a box's four numbers are embedded directly, and each layer has its own heads."""

    @nn.compact
    def __call__(
        self, queries: Tokens, layers: list[Layer], heads: Callable[..., Heads]
    ) -> list[Predictions]:
        width = queries.content.shape[-1]
        embed = exact()(Mlp((2 * width,), width, name="positions").__call__)
        each = [heads(_initial_box(queries), name=f"head{index}") for index in range(len(layers))]
        return self.refine(queries, layers, embed, each, lambda x: x)


def _initial_box(queries: Tokens) -> tuple[float, ...]:
    assert queries.references is not None
    side = SMALL_SIDE_LOGIT if queries.references.shape[-1] == 2 else 0.0
    return 0.0, 0.0, side, side


def _predict(head: Heads, queries: Tokens) -> Predictions:
    assert queries.references is not None
    raw, start = head(queries.content), ops.inverse_sigmoid(queries.references)
    start = jnp.pad(start, ((0, 0), (0, 0), (0, 4 - start.shape[-1])))  # a point has no size
    return raw._replace(boxes=nn.sigmoid(start + raw.boxes), valid=queries.valid)
