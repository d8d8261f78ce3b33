"""What a user asks an open-vocabulary model to find."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxdet.config import require
from jaxdet.data import Category
from jaxdet.data.images import ImageLike, read_image
from jaxdet.errors import UserError, some_of

MOST_PROMPTS = 2**15
PLACEHOLDER = "{}"


@dataclass(frozen=True, eq=False)
class Example:
    """An object to find more of, in an xyxy `box` of the upright image, or else filling it."""

    image: ImageLike
    box: Sequence[float] | None = None

    def read(self) -> tuple[Image.Image, Float[np.ndarray, " 4"]]:
        """The image, and the box in fractions of it."""
        image = read_image(self.image)
        extent = np.array(image.size * 2)
        try:
            box = np.array((0, 0, *image.size) if self.box is None else self.box, float).reshape(4)
        except TypeError, ValueError:
            box = np.full(4, np.nan)
        within = box.clip(0, extent)
        require(
            bool((within[:2] < within[2:]).all()),
            f"An example's box is left, top, right and bottom, in pixels of its "
            f"{image.width}x{image.height} image. {self.box} is not.",
        )
        return image, within / extent


Prompt = str | Example
PromptsLike = Prompt | Iterable[Prompt] | Mapping[str, Prompt | Iterable[Prompt]]
Vocabulary = dict[Category, tuple[Prompt, ...]]


def as_vocabulary(prompts: PromptsLike) -> Vocabulary:
    """Each class with all that stands for it. Ids count from 1, as COCO's do."""
    if not isinstance(prompts, Mapping):
        listed = dict.fromkeys(_listed(prompts))
        require(
            not any(isinstance(prompt, Example) for prompt in listed),
            "An example needs the name of its class, as in {'mug': Example(image, box)}.",
        )
        prompts = {name: phrase_for(name) for name in listed if isinstance(name, str)}
    vocabulary = {
        Category(_text(name), id): tuple(dict.fromkeys(_listed(own)))
        for id, (name, own) in enumerate(prompts.items(), 1)
    }
    twins = [name for name, n in Counter(c.name for c in vocabulary).items() if n > 1]
    require(not twins, f"Several classes are named {some_of(twins)}. List their prompts together.")
    count = sum(map(len, vocabulary.values()))
    require(bool(count), "There is no prompt. Give at least one, such as 'cat'.")
    require(count <= MOST_PROMPTS, f"{count} prompts are too many. The limit is {MOST_PROMPTS}.")
    if lacking := [category.name for category, own in vocabulary.items() if not own]:
        raise UserError(f"There is no prompt for {some_of(lacking)}. Give each class one.")
    return vocabulary


def by_name(classes: Iterable[Category]) -> Vocabulary:
    return {category: (phrase_for(category.name),) for category in classes}


def phrase_for(name: str) -> str:
    """Datasets write `traffic_light`, and the models learned from prose."""
    return name.replace("_", " ").strip() or name


def as_templates(templates: str | Iterable[str]) -> tuple[str, ...]:
    listed = (templates,) if isinstance(templates, str) else tuple(templates)
    for template in listed:
        require(
            isinstance(template, str) and PLACEHOLDER in template,
            f"The template {template!r} has no place for the prompt, as 'a photo of a {{}}' has.",
        )
    return listed or (PLACEHOLDER,)


def _listed(prompts: Any) -> list[Prompt]:
    is_one = isinstance(prompts, str | bytes) or not isinstance(prompts, Iterable)
    return [p if isinstance(p, Example) else _text(p) for p in ([prompts] if is_one else prompts)]


def _text(prompt: Any) -> str:
    require(isinstance(prompt, str), f"A prompt is a phrase or an Example, not {prompt!r:.60}.")
    require(bool(prompt.strip()), "A prompt is empty. Name what to find, or leave it out.")
    return " ".join(prompt.split())
