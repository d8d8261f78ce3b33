"""Pretrained weights, and how a model starts from them."""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from tokenizers import Tokenizer

from jaxdet import config
from jaxdet.data import Category, Sizing
from jaxdet.detector import Detector, PromptedDetector
from jaxdet.errors import UserError, some_of
from jaxdet.prompting.prompts import phrase_for
from jaxdet.prompting.tokens import pack, spelling_tokenizer, tokenize
from jaxdet.structures import PROMPTS, Images, Variables
from jaxdet.terminal import note

_PROBE_SIDE = 64
_UNOPTIMISED = {"xla_backend_optimization_level": 0}  # for a program that runs once


@dataclass(frozen=True)
class Pretrained:
    """Variables by path. A whole detector also has its classes, model and preprocessing."""

    source: str
    variables: dict[str, np.ndarray]
    classes: tuple[Category, ...] = ()
    model: Detector | None = None
    sizing: Sizing | None = None
    tokenizer: Tokenizer | None = None


class Initialiser:
    """Pretrained values wherever there are any, but for the class head if the classes differ.

    An open-vocabulary model gets the classes' names as its prompts, by `tokenizer`.
    One compilation serves every seed, and every value of the model's scalars.
    """

    def __init__(
        self, model: Detector, classes: tuple[Category, ...], pretrained: Pretrained | None
    ) -> None:
        shapes = jax.eval_shape(partial(_initialise, model), 0)
        self.paths = list(shapes)
        self._kept = kept = _transfer(pretrained, shapes, classes) if pretrained else {}
        self.tokenizer = None
        if isinstance(model, PromptedDetector) and classes:
            self.tokenizer = (pretrained and pretrained.tokenizer) or spelling_tokenizer()
            names = (phrase_for(category.name) for category in classes)
            phrases = pack(tokenize(self.tokenizer, names, model.context))
            kept |= {f"{PROMPTS}/{name}": own for name, own in phrases._asdict().items()}

        def the_rest(seed: int, values: dict[str, float]) -> dict[str, jax.Array]:
            fresh = _initialise(config.replace_at(model, values), seed)
            return {path: value for path, value in fresh.items() if path not in kept}

        self._the_rest = jax.jit(the_rest, compiler_options=_UNOPTIMISED)

    def __call__(self, seed: int, scalars: dict[str, float]) -> Variables:
        complete = len(self._kept) == len(self.paths)
        fresh = {} if complete else jax.device_get(self._the_rest(seed, scalars))
        return unflatten_dict(fresh | self._kept, sep="/")


def initial_variables(
    model: Detector, classes: tuple[Category, ...], pretrained: Pretrained | None, seed: int
) -> Variables:
    return Initialiser(model, classes, pretrained)(seed, config.scalars(model))


def _initialise(model: Detector, seed: int) -> dict[str, jax.Array]:
    pixels = jax.numpy.zeros((1, _PROBE_SIDE, _PROBE_SIDE, 3), np.uint8)
    images = Images(pixels, jax.numpy.full((1, 2), _PROBE_SIDE))
    return flatten_dict(model.init(jax.random.key(seed), images, method="detect"), sep="/")


def _transfer(
    pretrained: Pretrained, shapes: dict[str, jax.ShapeDtypeStruct], classes: tuple[Category, ...]
) -> dict[str, np.ndarray]:
    shapes = {path: own for path, own in shapes.items() if not path.startswith(PROMPTS)}
    # A norm's arrays are in other collections when it is frozen than when it trains.
    homes = {_within_collection(path): path for path in shapes}
    offered = {homes.get(_within_collection(p), p): x for p, x in pretrained.variables.items()}
    same_classes = [c.name for c in classes] == [c.name for c in pretrained.classes]
    kept = {
        path: offered[path]
        for path, wanted in shapes.items()
        if path in offered
        and ("classifier/" not in path or (same_classes and offered[path].shape == wanted.shape))
    }
    misfits = [path for path in kept if kept[path].shape != shapes[path].shape]
    misfits += [path for path in sorted(shapes.keys() ^ offered.keys()) if "/backbone/" in path]
    if misfits:
        raise UserError(
            f"{pretrained.source} does not fit the model, at {_modules(misfits)}. "
            "Set `weights` to a checkpoint of this architecture, or to None."
        )
    fresh, unused = [path for path in shapes if path not in kept], offered.keys() - shapes.keys()
    note(
        f"Loaded {len(kept)} tensors from {pretrained.source}."
        + f" New: {_modules(fresh)}." * bool(fresh)
        + f" Unused: {_modules(sorted(unused))}." * bool(unused)
    )
    return kept


def _within_collection(path: str) -> str:
    return path.partition("/")[2] if "/norm/" in path else path


def _modules(paths: list[str]) -> str:
    return some_of(dict.fromkeys("/".join(path.split("/")[1:-1][:2]) or path for path in paths))
