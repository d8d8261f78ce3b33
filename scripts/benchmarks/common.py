"""Timing, tables and inputs."""

import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

SLOTS, CLASSES = 100, 80
RATIOS = "Against float32", "Against bfloat16"


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def median_seconds(calls: dict[str, Callable[[], Any]], rounds: int, repeats: int) -> dict:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if torch_device() == "cpu":
                time.sleep(0.25)  # the other side's threads spin for a while after its turn
            times[name] += [seconds(call) for _ in range(repeats)]
    return {name: statistics.median(own) for name, own in times.items()}


def ratios(peer: dict[str, float], ours: float) -> list[str]:
    return [
        f"{peer[kind] / ours:.2f}x" if kind in peer else "-" for kind in ("float32", "bfloat16")
    ]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def random_boxes(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """As fractions of the image, with sides spread evenly in scale from 2% to 70%."""
    sides = 0.02 * 35 ** rng.random((*shape, 1)) * rng.uniform(0.7, 1.4, (*shape, 2))
    corner = rng.random((*shape, 2)) * (1 - sides)
    return np.concatenate([corner, corner + sides], axis=-1, dtype=np.float32)


def cpu_info() -> str:
    return Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""


def torch_device() -> str:
    return "cuda" if jax.default_backend() == "gpu" else "cpu"


def has_bfloat16_units() -> bool:
    return torch_device() == "cuda" or "bf16" in cpu_info()


def tensor(array: Any) -> Any:
    import torch

    return torch.tensor(np.asarray(array), device=torch_device())
