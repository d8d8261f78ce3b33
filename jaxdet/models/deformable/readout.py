"""How each layer of a deformable decoder predicts, and where the next one looks."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.config import part
from jaxdet.layers.tokens import Tokens
from jaxdet.matching import Predictions
from jaxdet.models.heads import Heads

Layer = Callable[[Tokens], Tokens]

_INITIAL_SIDE_LOGIT = -2.0  # 12% of the image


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


def _initial_box(queries: Tokens) -> tuple[float, ...]:
    assert queries.references is not None
    side = _INITIAL_SIDE_LOGIT if queries.references.shape[-1] == 2 else 0.0
    return 0.0, 0.0, side, side


def _predict(head: Heads, queries: Tokens) -> Predictions:
    assert queries.references is not None
    raw, start = head(queries.content), ops.inverse_sigmoid(queries.references)
    start = jnp.pad(start, ((0, 0), (0, 0), (0, 4 - start.shape[-1])))  # a point has no size
    return raw._replace(boxes=nn.sigmoid(start + raw.boxes), valid=queries.valid)
