"""Lowers each `-coco` recipe's step for CUDA and TPU, and prints what it needs. No card is used.

usage: python -m scripts.size_coco_steps [--compile] [RECIPE] [key=value ...]

`jax.export` refuses a step that calls back to the host. `--compile` also compiles for H100s, from a
description of the card, to learn the memory. That needs "jax[cuda13]", and minutes for each step.
"""

import argparse
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies

from jaxdet import config, parallel, precision, recipes
from jaxdet.data.masks import GRID_SIDE
from jaxdet.structures import Images, Targets
from jaxdet.training import Experiment
from jaxdet.training.state import State
from jaxdet.training.step import Execution, Scalars, train_step

DEVICES, CLASSES, SLOTS = 8, 80, 96  # COCO's most crowded image has 93 objects
CALLBACK = re.compile(r"custom_call @\w*callback|is_host_transfer")
H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 core_count: 132 fpus_per_core: 128
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 85049802752
  clock_rate_ghz: 1.98 cuda_compute_capability { major: 9 minor: 0 }
}
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 19 } runtime_version { major: 13 }
"""


def abstract_step(experiment: Experiment, devices: parallel.Devices) -> tuple[Callable, tuple]:
    """The mapped step as an accelerator runs it, and the shapes of its arguments."""
    model, rows = experiment.model.clone(num_classes=CLASSES), experiment.batch_size // len(devices)
    side = experiment.sizing.canvas((experiment.image_size,) * 2)[0]
    images = Images(np.empty((rows, side, side, 3), np.uint8), np.empty((rows, 2), np.int32))
    targets = Targets(
        np.empty((rows, SLOTS, 4), np.float32),
        np.empty((rows, SLOTS), np.int32),
        np.empty((rows, SLOTS), bool),
        np.empty((rows, SLOTS, GRID_SIDE, GRID_SIDE), np.uint8) if model.needs.masks else None,
    )
    shapes = jax.eval_shape(partial(model.init, method="detect"), jax.random.key(0), images)
    variables = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), shapes)
    state = State.create(variables, experiment.optimizer, bool(experiment.ema))
    products = precision.HALF if experiment.precision == precision.AUTO else experiment.precision
    execution = Execution(products, experiment.accumulate, experiment.remat)
    step = devices.map(partial(train_step, model, experiment.optimizer, execution), donate=(0,))
    return step, jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((len(devices), *x.shape), x.dtype),
        (state, Scalars.of(experiment), images, targets),
    )


def exported(step: Callable, arguments: tuple, platform: str) -> str:
    return jax.export.export(jax.jit(step), platforms=[platform])(*arguments).mlir_module()


def memory_on_an_h100(experiment: Experiment) -> int:
    cards = topologies.get_topology_desc("", "cuda", target_config=H100, topology=f"1x1x{DEVICES}")
    step, arguments = abstract_step(experiment, parallel.Devices(tuple(cards.devices)))
    used = step.lower(*arguments).compile().memory_analysis()  # type: ignore[attr-defined]
    held = used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes
    return held + used.temp_size_in_bytes


def megabytes(tree: Any) -> float:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree)) / DEVICES / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    changes = config.parse_overrides(word for word in options.words if "=" in word)
    names = [word for word in options.words if "=" not in word]
    for name in names or [name for name in recipes.RECIPES if name.endswith("-coco")]:
        experiment = recipes.RECIPES[name]().override(changes)
        step, arguments = abstract_step(experiment, parallel.Devices.all())
        state, _, images, _ = arguments
        gradients = megabytes(state.live.params)
        print(f"{name}, {' x '.join(map(str, images.pixels.shape[:4]))}:", flush=True)
        print(f"  state {megabytes(state):.0f} MB, gradients {gradients:.0f} MB")
        print(
            f"  a ring of devices sends {2 * (DEVICES - 1) / DEVICES * gradients:.0f} MB from each"
        )
        if options.compile:
            print(f"  {memory_on_an_h100(experiment) / 1e9:.1f} GB on each H100", flush=True)
            continue
        for platform in ("cuda", "tpu"):
            assert not CALLBACK.search(exported(step, arguments, platform))
            print(f"  lowers for {platform}", flush=True)


if __name__ == "__main__":
    main()
