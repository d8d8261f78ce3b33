"""Training several times on what a frozen backbone made of a batch (Choi et al., 2019).

Each step's batch follows from its number, so a run resumes exactly. Memory does not grow with the
dataset, and there is no pass over it before training starts.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import precision
from jaxdet.data.sizing import Size
from jaxdet.detector import Detector
from jaxdet.structures import Images, Variables

Features = list[Float[Array, "batch height width channels"]]

_KEPT_PIXELS = 2**25  # 0.5 GB of a ResNet-18's features


@dataclass(frozen=True)
class Echoes:
    """Of every `times` steps, the first takes a new batch, and each next goes `lag` back."""

    times: int = 1
    lag: int = 0

    @classmethod
    def within_memory(cls, times: int, batch_size: int, canvas: Size) -> Echoes:
        return cls(times, max(1, _KEPT_PIXELS // (times * batch_size * math.prod(canvas))))

    def batch_at(self, step: int) -> int:
        newest, echo = divmod(step, self.times)
        return newest - echo * min(self.lag, newest // self.times)

    def oldest_from(self, step: int) -> int:
        """No step from this one on takes an earlier batch."""
        return max(0, step // self.times - (self.times - 1) * self.lag)

    def __call__(
        self, batches: Iterator[Any], step: int, prepare: Callable[[Any], Any]
    ) -> Iterator[Any]:
        """Each step's batch, prepared once. `batches` starts at `oldest_from(step)`."""
        waiting: dict[int, Any] = {}
        prepared: dict[int, Any] = {}
        numbered, newest = enumerate(batches, self.oldest_from(step)), -1
        while True:
            wanted = self.batch_at(step)
            while newest < wanted:
                newest, waiting[newest] = next(numbered)
            if wanted in waiting:
                prepared[wanted] = prepare(waiting.pop(wanted))
            yield prepared[wanted]
            step += 1
            for kept in (waiting, prepared):
                kept.pop(self.oldest_from(step) - 1, None)


def features_of(model: Detector, products: str, variables: Variables, images: Images) -> Features:
    with precision.products_in(products):
        stages: Any = model.apply(variables, method=lambda bound: bound.backbone(images))
    return [x.values.astype(jnp.bfloat16) for x in stages]


def given(features: Features | None) -> AbstractContextManager[None]:
    """Within this, the backbone returns these. The compiler drops what it would have computed."""

    def answer(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        result = call(*args, **kwargs)
        if context.module.path != ("backbone",) or context.method_name != "__call__":
            return result
        pairs = zip(result, features or [], strict=True)
        return [x._replace(values=values.astype(x.values.dtype)) for x, values in pairs]

    return nullcontext() if features is None else nn.intercept_methods(answer)
