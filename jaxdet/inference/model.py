"""The predictor of a model with its weights."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from flax import errors

from jaxdet import parallel, portable, precision
from jaxdet.config import require
from jaxdet.data import Category, Sizing
from jaxdet.data.sizing import Size
from jaxdet.detector import Detector
from jaxdet.errors import UserError
from jaxdet.inference.batches import map_rows
from jaxdet.inference.predictor import Predictor, Stages
from jaxdet.structures import GLANCES, Detections, Explanation, Images, Variables


class ModelPredictor(Predictor):
    def __init__(
        self,
        model: Detector,
        variables: Variables,
        classes: tuple[Category, ...],
        sizing: Sizing,
        trained_on: str | None = None,
        products: str = precision.FULL,
    ) -> None:
        super().__init__(classes, sizing, trained_on)
        self.model, self.variables, self.needs = model, variables, model.needs
        self._devices = parallel.Devices.all()
        self._products = precision.resolve(products, self._devices.members[0])
        self._run_batch = self._devices.map(lambda *inputs: (self.apply(*inputs), None))
        self._watch: Callable[[Any], None] = lambda explanation: None

    def detect(self, rows: Iterable[Images]) -> Iterator[Detections]:
        run = partial(self._run_batch, self._on_devices)
        with _misfits_explained():
            for detections, explanation in map_rows(run, zip(rows), self._devices):
                self._watch(explanation)
                yield detections

    def stages(self, batch: Images) -> Stages:
        require(not self.needs.proposals, "A model that takes proposals cannot be profiled.")
        network, decode = self._halves()
        variables = jax.device_put(self.variables)
        with _misfits_explained():
            first = jax.jit(network).lower(variables, batch).compile()
        second = jax.jit(decode).lower(first.out_info).compile()
        used = [m.temp_size_in_bytes for each in (first, second) if (m := each.memory_analysis())]
        return Stages(
            lambda images: jax.block_until_ready(first(variables, images)),
            lambda raw: jax.device_get(second(raw)),
            max(used, default=None),
        )

    def watched(self, watch: Callable[[Explanation], None]) -> Predictor:
        if type(self.model).explain is Detector.explain:
            return self
        watched = copy(self)
        watched._run_batch, watched._watch = self._devices.map(self._explain), watch
        return watched

    def cost(self, canvas: Size) -> dict[str, int]:
        """Operations are counted in their textbook forms, whatever shortcuts a platform takes."""
        with portable.plain(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
            with _misfits_explained():
                lowered = jax.jit(self.apply).lower(self.variables, Images(*input_shapes(canvas)))
            operations: Any = lowered.cost_analysis()
        return {
            "parameters": sum(x.size for x in jax.tree.leaves(self.variables.get("params"))),
            "weight_bytes": sum(x.nbytes for x in jax.tree.leaves(self.variables)),
            "flops": int(operations.get("flops", 0)),
        }

    def _halves(self) -> tuple[Callable[[Any, Images], Any], Callable[[Any], Detections]]:
        decode = vars(self.model).get("decode")
        if not decode or self.needs.masks:  # masks come after decoding
            return self.apply, lambda detections: detections

        def network(variables: Variables, images: Images) -> Any:
            """Gives what `decode` is handed, so the compiler drops all that follows."""
            handed = []

            def listen(raw: Any) -> Detections:
                handed.append(raw)
                return decode(raw)

            self.apply(variables, images, self.model.clone(decode=listen))
            return handed[-1]

        return network, decode

    def apply(self, variables: Variables, images: Images, model: Detector | None = None) -> Any:
        with precision.products_in(self._products):
            return (model or self.model).apply(variables, images, method="detect")

    def _explain(self, variables: Variables, images: Images) -> Any:
        """The compiler runs the network once for both."""
        with precision.products_in(self._products):
            explained = self.model.apply(variables, images, method="explain", mutable=[GLANCES])
        return self.apply(variables, images), explained[0]

    @cached_property
    def _on_devices(self) -> Variables:
        return self._devices.replicate(self.variables)


def input_shapes(canvas: Size, batch: Any = 1) -> tuple[Any, Any]:
    """Of pixels and sizes."""
    return (
        jax.ShapeDtypeStruct((batch, *canvas, 3), np.uint8),
        jax.ShapeDtypeStruct((batch, 2), np.int32),
    )


@contextmanager
def _misfits_explained() -> Iterator[None]:
    try:
        yield
    except (errors.ScopeParamNotFoundError, errors.ScopeParamShapeError) as error:
        raise UserError(
            f"The weights do not fit the model: {error}\n"
            "Use the configuration, or the experiment file, that they were trained with."
        ) from None
