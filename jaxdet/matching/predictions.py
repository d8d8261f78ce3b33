"""What a set of queries predicts, as cost terms, loss terms and decoding see it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet import ops


class Predictions(NamedTuple):
    """With a `background` logit, classes compete in a softmax. Without, each has a sigmoid.

    Queries that are not `valid`, such as tokens on the padding, are never matched or detected.
    A dense model adds `anchors`, the box that each query starts from, and may add a `quality` logit
    whose sigmoid joins each class's probability in a geometric mean. It also has each
    query's stride and, if it predicts a distribution for each side's distance, their logits.
    With `class_boxes`, a detection takes the box of its class.
    """

    boxes: Float[Array, "*batch queries 4"]
    logits: Float[Array, "*batch queries classes"]
    background: Float[Array, "*batch queries 1"] | None = None
    valid: Bool[Array, "*batch queries"] | None = None
    anchors: Float[Array, "*batch queries 4"] | None = None
    quality: Float[Array, "*batch queries 1"] | None = None
    strides: Float[Array, "*batch queries 1"] | None = None
    sides: Float[Array, "*batch queries 4 bins"] | None = None
    class_boxes: Float[Array, "*batch queries classes_or_1 4"] | None = None

    @property
    def probabilities(self) -> Float[Array, "*batch queries classes"]:
        if self.background is None:
            scores = jax.nn.sigmoid(self.logits)
        else:
            scores = jax.nn.softmax(self.logits_and_background)[..., :-1]
        if self.quality is not None:
            scores = jnp.sqrt(scores * jax.nn.sigmoid(self.quality))
        return scores if self.valid is None else scores * self.valid[..., None]

    @property
    def logits_and_background(self) -> Float[Array, "*batch queries classes+1"]:
        assert self.background is not None
        return jnp.concatenate([self.logits, self.background], axis=-1)

    def for_classes(self, labels: Int[Array, "*batch queries"]) -> Predictions:
        """With each query's box for one class as its `boxes`."""
        if self.class_boxes is None:
            return self
        own = jnp.minimum(labels, self.class_boxes.shape[-2] - 1)[..., None, None]
        return self._replace(boxes=jnp.take_along_axis(self.class_boxes, own, -2)[..., 0, :])

    def within(self, sizes: Int[Array, "batch 2"]) -> Predictions:
        """One layer's boxes, clipped to their images."""
        extent, own = ops.extent(sizes), self.class_boxes
        own = None if own is None else own.clip(0, extent[:, None])
        return self._replace(boxes=self.boxes.clip(0, extent), class_boxes=own)

    def layer(self, index: int | slice | None) -> Predictions:
        """Selects along the first axis, where layers are stacked. None adds that axis."""
        return jax.tree.map(lambda stacked: stacked[index], self)

    def queries(self, span: slice) -> Predictions:
        """Some of the queries of stacked layers."""
        return jax.tree.map(lambda stacked: stacked[:, :, span], self)
