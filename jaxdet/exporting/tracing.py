"""A detector as a program for one image on one canvas, with all work on its weights done."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from jaxtyping import Array

from jaxdet import portable
from jaxdet.data.sizing import Size
from jaxdet.detector import Detector
from jaxdet.inference.model import input_shapes
from jaxdet.structures import Images, Variables

_EXACT = (jax.lax.Precision.HIGHEST,) * 2


class Traced(NamedTuple):
    """`run` takes `weights`, pixels and sizes. The `sensitive` weights locate or classify."""

    run: Callable[..., tuple[Array, ...]]
    weights: list[np.ndarray]
    sensitive: list[np.ndarray]


def trace(model: Detector, variables: Variables, canvas: Size, plain: bool) -> Traced:
    def detect(variables: Variables, *images: Array) -> Any:
        return model.apply(variables, Images(*images), method="detect")

    precision = jax.default_matmul_precision("default") if plain else nullcontext()  # for the marks
    with portable.folding(True), portable.plain(plain), precision:
        whole = jax.make_jaxpr(detect)(variables, *input_shapes(canvas))
    *stored, pixels, sizes = whole.jaxpr.invars
    early, late, known = _divided(whole.jaxpr, stored)
    read = (x for each in (*(e.invars for e in late), whole.jaxpr.outvars) for x in each)
    kept = list(dict.fromkeys(x for x in read if isinstance(x, core.Var) and x in known))

    def program(inputs: Sequence[Any], steps: list[Any], outputs: Sequence[Any]) -> Callable:
        part = whole.jaxpr.replace(invars=inputs, eqns=steps, outvars=outputs)
        return core.jaxpr_as_fun(core.ClosedJaxpr(part, whole.consts))

    weights = jax.device_get(jax.jit(program(stored, early, kept))(*jax.tree.leaves(variables)))
    rest = program([*kept, pixels, sizes], late, whole.jaxpr.outvars)
    exact = [x for step in late if step.params.get("precision") == _EXACT for x in step.invars]
    return Traced(
        lambda weights, *images: tuple(rest(*weights, *images)),
        weights,
        [array for x, array in zip(kept, weights, strict=True) if x in exact],
    )


def _divided(jaxpr: Any, weights: Sequence[Any]) -> tuple[list[Any], list[Any], set[Any]]:
    """The steps that need no image, the others, and the values that the former know.

    A step that would enlarge what is stored, such as a broadcast, is left for later.
    """
    known, early, late = {*weights, *jaxpr.constvars}, [], []
    largest = max((x.aval.size for x in weights), default=0)
    for step in jaxpr.eqns:
        is_early = all(x in known for x in step.invars if isinstance(x, core.Var))
        if is_early and all(x.aval.size <= largest for x in step.outvars):
            early.append(step)
            known.update(step.outvars)
        else:
            late.append(step)
    return early, late, known
