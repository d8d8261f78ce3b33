"""Convolution with PyTorch's padding, by the method that is fastest for its shape and platform."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxdet import portable, precision
from jaxdet.layers import winograd

Maps = Float[Array, "batch height width channels"]
Kernel = Float[Array, "size size inputs outputs"]
Gradients = tuple[list[Maps], Kernel]


def convolve(maps: list[Maps], kernel: Kernel, stride: int) -> list[Maps]:
    """Pads both sides equally. Flax's SAME does not at stride 2, which shifts ported weights."""
    if portable.plain.value:
        return Native(stride).convolve(maps, kernel)
    if len(kernel) == 1:
        if stride > 1:  # XLA's GPU compiler can abort when it fuses this slice into the product
            maps = lax.optimization_barrier([x[:, ::stride, ::stride] for x in maps])
        return [_at_each_cell(x, kernel[0, 0], precision.product) for x in maps]
    return _convolve(maps, kernel, stride)


@dataclass(frozen=True)
class Native:
    stride: int

    def convolve(self, maps: list[Maps], kernel: Kernel) -> list[Maps]:
        strides, padding = (self.stride,) * 2, [(len(kernel) // 2,) * 2] * 2
        layout = ("NHWC", "HWIO", "NHWC")
        return [
            lax.conv_general_dilated(x, kernel, strides, padding, None, None, layout) for x in maps
        ]

    def gradients(self, maps: list[Maps], kernel: Kernel, by_output: list[Maps]) -> Gradients:
        return jax.vjp(self.convolve, maps, kernel)[1](by_output)


class Patches(Native):
    """The kernel's gradient as a product with the input's windows."""

    def gradients(self, maps: list[Maps], kernel: Kernel, by_output: list[Maps]) -> Gradients:
        def by_kernel(x: Maps, gradient: Maps) -> Kernel:
            patches = jnp.concatenate(_shifted(x, len(kernel), self.stride), axis=-1)
            product = lax.collapse(patches, 0, 3).T @ lax.collapse(gradient, 0, 3)
            return product.reshape(kernel.shape)

        by_maps, _ = super().gradients(maps, kernel, by_output)
        return by_maps, jnp.asarray(sum(map(by_kernel, maps, by_output, strict=True)))


class FewOutputs(Native):
    """At stride 1, multiplies first and shifts afterwards, when there is less to shift."""

    def convolve(self, maps: list[Maps], kernel: Kernel) -> list[Maps]:
        size, _, inputs, _ = kernel.shape
        side_by_side = kernel.transpose(2, 0, 1, 3).reshape(inputs, -1)

        def convolve_one(x: Maps) -> Maps:
            windows = _shifted(_at_each_cell(x, side_by_side), size, 1)
            return jnp.asarray(sum(jnp.split(w, size**2, -1)[i] for i, w in enumerate(windows)))

        return list(map(convolve_one, maps))

    def gradients(self, maps: list[Maps], kernel: Kernel, by_output: list[Maps]) -> Gradients:
        size, _, inputs, outputs = kernel.shape
        patches = [jnp.concatenate(_shifted(g, size, 1)[::-1], axis=-1) for g in by_output]
        stacked = sum(
            lax.collapse(own, 0, 3).T @ lax.collapse(x, 0, 3)
            for own, x in zip(patches, maps, strict=True)
        )
        by_maps = [_at_each_cell(own, kernel.mT.reshape(-1, inputs)) for own in patches]
        return by_maps, jnp.reshape(stacked, (size, size, outputs, inputs)).mT


def cpu_method(maps: list[Maps], kernel: Kernel, stride: int) -> Native | winograd.Winograd:
    if stride > 1:
        return Patches(stride)
    few_outputs = 2 * kernel.shape[3] <= kernel.shape[2]
    return winograd.form_that_pays_off(maps, kernel) or (FewOutputs if few_outputs else Patches)(1)


@partial(jax.jit, static_argnums=2)  # so that layers of one shape are traced once
def _forward(maps: list[Maps], kernel: Kernel, stride: int) -> list[Maps]:
    cpu = partial(_in_float32, cpu_method(maps, kernel, stride).convolve)
    return lax.platform_dependent(maps, kernel, cpu=cpu, default=Native(stride).convolve)


@partial(jax.jit, static_argnums=0)
def _backward(stride: int, inputs: tuple[list[Maps], Kernel], by_output: list[Maps]) -> Gradients:
    cpu = partial(_in_float32, cpu_method(*inputs, stride).gradients)
    return lax.platform_dependent(*inputs, by_output, cpu=cpu, default=Native(stride).gradients)


_convolve = jax.custom_vjp(_forward, nondiff_argnums=(2,))
_convolve.defvjp(
    lambda maps, kernel, stride: (_forward(maps, kernel, stride), (maps, kernel)), _backward
)


def _in_float32(method: Callable[..., Any], maps: list[Maps], *more: Any) -> Any:
    """The CPU's methods have intermediate sums, which bfloat16 would ruin."""
    wide = jax.tree.map(lambda x: x.astype(jnp.promote_types(x.dtype, "float32")), (maps, *more))
    return jax.tree.map(lambda x: x.astype(maps[0].dtype), method(*wide))


def _at_each_cell(
    x: Maps, matrix: Float[Array, "inputs outputs"], product: Callable[..., Array] = jnp.matmul
) -> Maps:
    return product(lax.collapse(x, 0, 3), matrix).reshape(*x.shape[:-1], -1).astype(x.dtype)


def _shifted(x: Maps, size: int, stride: int) -> list[Maps]:
    """What each of a kernel's taps sees, row by row."""
    _, height, width, _ = x.shape
    margin = (size // 2, size // 2)
    x = jnp.pad(x, ((0, 0), margin, margin, (0, 0)))
    return [
        x[:, row : row + height : stride, column : column + width : stride]
        for row in range(size)
        for column in range(size)
    ]
