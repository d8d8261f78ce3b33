"""Muon (Jordan et al., 2024), which takes new layers further in a step than Adam does."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import optax
from jaxtyping import Array

from jaxdet.config import part

_ADAMS_STEP = 0.2  # its usual root mean square, as a share of the learning rate
_NARROWEST = 16


@part
@dataclass(frozen=True)
class Muon:
    """Orthogonalises the momentum of kernels, and scales it so that one rate suits Adam too.

    Adam has all other parameters, classifiers, narrow kernels and those that match `adam_for`.
    """

    momentum: float = 0.9
    adam_for: tuple[str, ...] = ()

    def __call__(self, learning_rate: float) -> optax.GradientTransformationExtraArgs:
        return optax.contrib.muon(
            learning_rate,
            beta=self.momentum,
            adam_b2=0.99,
            muon_weight_dimension_numbers=lambda params: {
                path: self._axes(path, x) for path, x in params.items()
            },
            consistent_rms=_ADAMS_STEP,
        )

    def _axes(self, path: str, x: Array) -> optax.contrib.MuonDimensionNumbers | None:
        is_adams = any(fnmatchcase(path, pattern) for pattern in (*self.adam_for, "*classifier/*"))
        if is_adams or isinstance(x, optax.MaskedNode) or not path.endswith("/kernel"):
            return None
        axes = optax.contrib.MuonDimensionNumbers(tuple(range(x.ndim - 1)), -1)
        return axes if x.shape[-1] >= _NARROWEST else None
