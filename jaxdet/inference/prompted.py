"""The predictor of an open-vocabulary model."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float
from tokenizers import Tokenizer

from jaxdet import precision
from jaxdet.data import Category, Sizing
from jaxdet.data.batching import stack
from jaxdet.detector import PromptedDetector
from jaxdet.inference.model import ModelPredictor
from jaxdet.prompting.prompts import (
    PLACEHOLDER,
    Example,
    Prompt,
    PromptsLike,
    Vocabulary,
    as_templates,
    as_vocabulary,
    by_name,
    phrase_for,
)
from jaxdet.prompting.tokens import ROW, pack, tokenize
from jaxdet.structures import DEFAULT_THRESHOLD, PROMPTS, Variables
from jaxdet.terminal import tracked

# One compiled program serves this many prompts. They cost 1% of a ViT-B.
_SLOTS = 2048
_ZERO_SHOT_THRESHOLD = 0.1

Embedding = Float[np.ndarray, " features"]


class PromptedPredictor(ModelPredictor):
    """Its prompted copies share its weights, compilations and the phrases that it has encoded."""

    def __init__(
        self,
        model: PromptedDetector,
        variables: Variables,
        tokenizer: Tokenizer,
        classes: tuple[Category, ...],
        sizing: Sizing,
        trained_on: str | None = None,
        products: str = precision.FULL,
    ) -> None:
        """`classes` are those that it was fine-tuned on, if any, and its prompts at first."""
        params = {name: own for name, own in variables["params"].items() if name != "text"}
        super().__init__(model, variables | {"params": params}, (), sizing, trained_on, products)
        self._encoder = _Encoder(model, variables["params"]["text"], tokenizer)
        self._weights = self._devices.replicate(self.variables)
        self._embed_examples = self._devices.map(partial(model.apply, method="embed_examples"))
        self._templates, self._is_asked = as_templates(()), False
        self._taught = {phrase_for(category.name).lower() for category in classes}
        self._ask(by_name(classes))

    def prompted(
        self, prompts: PromptsLike | None = None, templates: str | Iterable[str] = ()
    ) -> Self:
        changed = copy(self)
        changed._templates = as_templates(templates or self._templates)
        changed._is_asked |= prompts is not None
        changed._ask(self._vocabulary if prompts is None else as_vocabulary(prompts))
        return changed

    def for_classes(self, classes: tuple[Category, ...]) -> Self:
        if self._is_asked or classes == self.classes:
            return self
        changed = copy(self)
        changed._ask(by_name(classes))
        return changed

    def _ask(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self.classes = vocabulary, tuple(vocabulary)
        self.thresholds = np.array(list(map(self._threshold, vocabulary.values())))
        if vocabulary:
            self.variables = self.variables | {PROMPTS: self._embedded()}
            vars(self).pop("_on_devices", None)

    def _threshold(self, prompts: Sequence[Prompt]) -> float:
        """Phrases score far lower than examples do, unless the model was fine-tuned on them."""
        is_strong = any(isinstance(p, Example) or p.lower() in self._taught for p in prompts)
        return DEFAULT_THRESHOLD if is_strong else _ZERO_SHOT_THRESHOLD

    def _embedded(self) -> dict[str, np.ndarray]:
        prompts = [prompt for own in self._vocabulary.values() for prompt in own]
        self._encoder.learn(text for prompt in prompts for text in self._texts(prompt))
        labels = np.repeat(range(len(self.classes)), list(map(len, self._vocabulary.values())))
        embeddings = np.array(list(map(self._embedding, prompts)))
        return {"embeddings": embeddings, "labels": labels.astype(np.int32)}

    def _texts(self, prompt: Prompt) -> Iterator[str]:
        if isinstance(prompt, str):
            yield from (template.replace(PLACEHOLDER, prompt) for template in self._templates)

    def _embedding(self, prompt: Prompt) -> Embedding:
        if not isinstance(prompt, Example):
            return np.mean([self._encoder.known[text] for text in self._texts(prompt)], axis=0)
        image, box = prompt.read()
        row = self.prepare(image)
        inputs = stack([(row, (box * np.tile(row.sizes[::-1], 2)).astype(np.float32))])
        return np.asarray(self._embed_examples(self._weights, *self._devices.repeat(inputs)))[0, 0]

    @cached_property
    def _on_devices(self) -> Variables:
        embeddings, labels = (self.variables[PROMPTS][name] for name in ("embeddings", "labels"))
        spare = max(_SLOTS, 2 ** (len(labels) - 1).bit_length()) - len(labels)
        padded = {
            "embeddings": np.pad(embeddings, ((0, spare), (0, 0))),
            "labels": np.pad(labels, (0, spare), constant_values=-1),
        }
        return self._weights | {PROMPTS: self._devices.replicate(padded)}


class _Encoder:
    """Encodes each phrase once, with one compilation for all."""

    def __init__(self, model: PromptedDetector, params: Variables, tokenizer: Tokenizer) -> None:
        self.known: dict[str, Embedding] = {}
        self._tokenize = partial(tokenize, tokenizer, limit=model.context)
        self._embed: Any = jax.jit(partial(model.apply, method="embed_tokens"))
        self._variables = jax.device_put({"params": {"text": params}})

    def learn(self, texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            self.known |= zip(new, self._encoded(self._tokenize(new)), strict=True)

    def _encoded(self, phrases: Sequence[Sequence[int]]) -> Iterator[Embedding]:
        ids, positions, ends = pack(phrases)
        rows, columns = np.divmod(ends, ids.shape[1])
        filled = np.pad([ids, positions], ((0, 0), (0, 0), (0, ROW - ids.shape[1])))
        for row in tracked(range(len(ids)), len(ids), "Encoding prompts"):
            embeddings = np.asarray(self._embed(self._variables, *filled[:, row, None]))
            yield from embeddings[0, columns[rows == row]]
