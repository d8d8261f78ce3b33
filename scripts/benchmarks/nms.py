"""NMS for 100 results, beside torchvision's."""

from functools import partial

import jax
import numpy as np
from torchvision.ops import batched_nms

from benchmarks.common import median_seconds, print_header, print_row, random_boxes, tensor
from jaxdet import ops

THRESHOLD, COUNT = 0.6, 100
# candidates, classes, objects that they cluster around
CASES = [
    (5000, 80, 7),
    (5000, 80, 500),
    (5000, 1, 7),
    (5000, 1, 500),
    (500, 3, 7),
    (50_000, 80, 500),
]


def candidates(rng: np.random.Generator, count: int, classes: int, objects: int) -> tuple:
    owner = rng.integers(objects, size=count)
    boxes = 1000 * random_boxes(rng, objects)[owner]
    boxes += rng.normal(0, 0.08, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    labels = np.where(rng.random(count) < 0.7, owner % classes, rng.integers(classes, size=count))
    return boxes, (rng.permutation(count) / count).astype(np.float32), labels


def in_torchvision(*tensors) -> np.ndarray:
    return batched_nms(*tensors, THRESHOLD)[:COUNT].cpu().numpy()


def run(rng: np.random.Generator) -> None:
    print_header(
        "NMS candidates",
        "Classes",
        "Objects",
        "jaxdet, ms",
        "torchvision, ms",
        "Ratio",
        "Working memory, MB",
    )
    for case in CASES:
        arrays = candidates(rng, *case)
        on_device = jax.device_put(arrays)
        program = ops.nms.lower(*on_device, threshold=THRESHOLD, count=COUNT).compile()
        calls = {
            "ours": partial(ops.nms, *on_device, threshold=THRESHOLD, count=COUNT),
            "theirs": partial(in_torchvision, *map(tensor, arrays)),
        }
        assert [i for i in calls["ours"]().indices.tolist() if i >= 0] == calls["theirs"]().tolist()
        times = median_seconds(calls, rounds=5, repeats=5)
        print_row(
            *case,
            *(f"{1e3 * seconds:.2f}" for seconds in times.values()),
            f"{times['theirs'] / times['ours']:.1f}x",
            f"{program.memory_analysis().temp_size_in_bytes / 1e6:.2f}",
        )
