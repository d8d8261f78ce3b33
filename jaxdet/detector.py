"""The one contract between a model and everything that trains, scores or runs it."""

from abc import ABC, abstractmethod

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet.structures import (
    PROMPTS,
    Detections,
    Explanation,
    Images,
    Losses,
    Needs,
    Phrases,
    Targets,
)


class Detector(nn.Module, ABC, kw_only=True):
    """A Flax module that owns its loss and its decoding.

    Training sets `num_classes` from the data. Weights that depend on the classes belong in modules
    whose names end in `classifier`, which fine-tuning replaces.
    """

    num_classes: int = 0

    @property
    def needs(self) -> Needs:
        """Only what a model asks for is read, augmented and sent to it."""
        return Needs()

    @abstractmethod
    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        """Sums over this device's batch, with no collectives."""

    @abstractmethod
    def detect(self, images: Images) -> Detections:
        """Each image's detections, which must not depend on the rest of the batch."""

    def explain(self, images: Images) -> Explanation | None:
        """What each query finds and where it looks, if there are queries. `GLANCES` is mutable."""
        return None


class PromptedDetector(Detector):
    """An open-vocabulary model, whose classes are whatever the collection `PROMPTS` holds.

    In training that is each class's name, as `Phrases`. In prediction it is `embeddings` with their
    `labels`, and the weights of the module named `text` are left out.
    """

    @property
    @abstractmethod
    def context(self) -> int:
        """The most tokens in a phrase."""

    @abstractmethod
    def embed_tokens(
        self, ids: Int[Array, "rows tokens"], positions: Int[Array, "rows tokens"]
    ) -> Float[Array, "rows tokens features"]:
        """By `text` alone. A phrase's embedding is that of its last token."""

    @abstractmethod
    def embed_examples(
        self, images: Images, boxes: Float[Array, "batch 4"]
    ) -> Float[Array, "batch features"]:
        """Of one object in each image, to be used as a phrase's is."""

    def prompts(self) -> tuple[Float[Array, "prompts features"], Int[Array, " prompts"] | None]:
        """Embeddings, and each one's class or -1. Without labels, there is one for each class."""
        if self.is_initializing():  # until they have names, classes are the first tokens
            count = jnp.arange(max(self.num_classes, 1))
            for name, value in Phrases(count[None], 0 * count[None], count)._asdict().items():
                self.put_variable(PROMPTS, name, value)
        stored = self.variables[PROMPTS]
        if "embeddings" in stored:
            return stored["embeddings"], stored["labels"]
        tokens = self.embed_tokens(stored["ids"], stored["positions"])
        return tokens.reshape(-1, tokens.shape[-1])[stored["ends"]], None
