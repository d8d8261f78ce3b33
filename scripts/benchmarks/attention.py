"""Deformable attention, forward and backward, beside transformers'."""

from functools import partial

import jax
import numpy as np
import torch
from transformers.models.deformable_detr.modeling_deformable_detr import (
    MultiScaleDeformableAttention,
)

from benchmarks.common import median_seconds, print_header, print_row, tensor
from jaxdet import ops
from tests.ops.deformable_reference import plain_gather

HEADS, DEPTH, POINTS = 8, 32, 4
# batch, image size, and queries, which in the encoder are the cells themselves
CASES = [(2, (384, 512), None), (2, (384, 512), 300), (1, (800, 1216), None), (1, (800, 1216), 300)]


def inputs(rng: np.random.Generator, batch: int, shapes: tuple, queries: int | None) -> list:
    """The encoder samples a few cells around each token, and the decoder within random boxes."""
    grids = [np.meshgrid((np.arange(w) + 0.5) / w, (np.arange(h) + 0.5) / h) for h, w in shapes]
    cells = np.concatenate([np.stack(grid, -1).reshape(-1, 2) for grid in grids])
    shape = (batch, queries or len(cells), HEADS, len(shapes), POINTS)
    centres = rng.random((batch, queries, 2)) if queries else cells[None]
    spread = 0.1 if queries else 3 / np.array(shapes)[:, None, ::-1]
    arrays = (
        rng.standard_normal((batch, len(cells), HEADS, DEPTH)),
        centres[:, :, None, None, None] + spread * rng.standard_normal((*shape, 2)),
        rng.random(shape),
        rng.standard_normal((*shape[:2], HEADS * DEPTH)),
    )
    return [jax.numpy.asarray(array, np.float32) for array in arrays]


def compiled(attend, shapes: tuple, arrays: list) -> jax.stages.Compiled:
    def both_passes(value, locations, weights, gradient) -> tuple:
        output, pull_back = jax.vjp(
            lambda v, *at: attend(v, shapes, *at), value, locations, weights
        )
        return output, *pull_back(gradient)

    return jax.jit(both_passes).lower(*arrays).compile()


def in_transformers(shapes: tuple, value, locations, weights, gradient) -> tuple:
    output = MultiScaleDeformableAttention()(value, None, shapes, None, locations, weights, 64)
    gradients = torch.autograd.grad(output, (value, locations, weights), gradient)
    gradients[0][0, 0, 0, 0].item()  # waits for the device
    return output, *gradients


def run(rng: np.random.Generator) -> None:
    print_header(
        "Deformable attention",
        "Batch x cells x queries",
        "jaxdet, ms",
        "transformers, ms",
        "Ratio",
        "Working memory, MB",
        "Of a plain gather, MB",
    )
    for batch, size, queries in CASES:
        shapes = tuple((-(-size[0] // stride), -(-size[1] // stride)) for stride in (8, 16, 32, 64))
        arrays = inputs(rng, batch, shapes, queries)
        ours, plain = (
            compiled(f, shapes, arrays) for f in (ops.deformable_attention, plain_gather)
        )
        theirs = partial(in_transformers, shapes, *(tensor(a).requires_grad_() for a in arrays))
        for our_result, their_result in zip(ours(*arrays), theirs(), strict=True):
            # A location's gradient jumps at a cell's centre, so allow for a few that round apart.
            expected = their_result.detach().cpu().numpy()
            assert (abs(our_result - expected) > 1e-4 * abs(expected).max()).mean() < 1e-4
        times = median_seconds(
            {"ours": partial(ours, *arrays), "theirs": theirs}, rounds=3, repeats=5
        )
        print_row(
            "decoder" if queries else "encoder",
            f"{batch} x {arrays[0].shape[1]} x {arrays[1].shape[1]}",
            *(f"{1e3 * seconds:.2f}" for seconds in times.values()),
            f"{times['theirs'] / times['ours']:.1f}x",
            *(f"{f.memory_analysis().temp_size_in_bytes / 1e6:.0f}" for f in (ours, plain)),
        )
