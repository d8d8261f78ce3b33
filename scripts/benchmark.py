"""Times jaxdet beside its peers.

usage: python scripts/benchmark.py [--only PART] [--model PATTERN] [--seed N]

All but `matchers`, `loop`, `sweep` and `commands` need the `peers` extra. Both sides share the
cores and the allocator, and take turns. Compilation is reported apart, except by the parts that
time whole processes: `sweep`, `annotations`, `scoring`, `start` and `commands`.
Run it on a quiet machine.
"""

import argparse
import importlib
import os
import platform
import re
import sys
from importlib.metadata import distributions
from pathlib import Path

import jax
import numpy as np
from benchmarks.common import cpu_info

from jaxdet import runtime

PARTS = (
    *("matchers", "attention", "nms", "step", "loop", "sweep"),
    *("annotations", "loader", "scoring", "predict", "detect", "prompts", "start", "commands"),
)
LIBRARIES = ("jaxdet", "jax", "scipy", "optax", "torch", "torchvision", "transformers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument(
        "--model", default="", help="of `step`, `detect` and `commands`, as a regex"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    sys.path.append(str(Path(__file__).parents[1]))  # for the tests' reference attention
    runtime.configure()
    jax.config.update("jax_enable_compilation_cache", False)
    names = [
        line.split(": ")[1] for line in cpu_info().splitlines() if line.startswith("model name")
    ]
    processor = names[0] if names else platform.machine()
    print(f"{jax.devices()[0].device_kind}; {os.cpu_count()} cores of {processor}")
    installed = {package.name: package.version for package in distributions()}
    print(", ".join(f"{name} {installed[name]}" for name in LIBRARIES if name in installed))
    for name in [arguments.only] if arguments.only else PARTS:
        chosen = [re.compile(arguments.model, re.I).search] * (
            name in ("step", "detect", "commands")
        )
        part = importlib.import_module(f"benchmarks.{name}")
        part.run(np.random.default_rng(arguments.seed), *chosen)


if __name__ == "__main__":
    main()
