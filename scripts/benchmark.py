"""Times the matchers, and a DETR training step, beside their peers.

usage: python scripts/benchmark.py [--only matchers|step] [--seed N]

The step needs the `peers` extra. Both sides share one process, its cores and its allocator, and
take turns. Compilation is reported apart. Run it on a quiet machine.
"""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax.traverse_util import unflatten_dict
from scipy.optimize import linear_sum_assignment

from jaxdet import matching, ops, parallel, recipes, runtime, weights
from jaxdet.losses import SetLoss
from jaxdet.structures import Images, Targets
from jaxdet.training.state import State
from jaxdet.training.step import Scalars, train_step

SLOTS, CLASSES = 100, 80
# name, problems (decoder layers x images), queries
CASES = [
    ("COCO-like", 96, 100),
    ("COCO-like", 96, 300),
    ("COCO-like", 112, 900),
    ("crowded", 24, 100),
    ("crowded", 24, 300),
    ("crowded", 24, 900),
]


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def median_seconds(calls: dict[str, Callable[[], Any]], rounds: int, repeats: int) -> dict:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            times[name] += [seconds(call) for _ in range(repeats)]
    return {name: statistics.median(own) for name, own in times.items()}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def random_boxes(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """As fractions of the image, with sides spread evenly in scale from 2% to 70%."""
    sides = 0.02 * 35 ** rng.random((*shape, 1)) * rng.uniform(0.7, 1.4, (*shape, 2))
    corner = rng.random((*shape, 2)) * (1 - sides)
    return np.concatenate([corner, corner + sides], axis=-1, dtype=np.float32)


def detr_costs(rng: np.random.Generator, kind: str, problems: int, queries: int) -> tuple:
    """DETR's own cost on random boxes. COCO has 7.3 objects an image, with a long tail."""
    counts = (
        rng.integers(50, 101, problems) if kind == "crowded" else rng.geometric(1 / 7.3, problems)
    )
    valid = jax.numpy.arange(SLOTS) < counts[:, None]
    targets = Targets(
        random_boxes(rng, problems, SLOTS), rng.integers(CLASSES, size=valid.shape), valid
    )
    logits = 2 * rng.standard_normal((problems, queries, CLASSES + 1), np.float32)
    predictions = matching.Predictions(
        random_boxes(rng, problems, queries), logits[..., 1:], logits[..., :1]
    )
    return sum(
        term.weight * jax.vmap(term)(predictions, targets) for term in SetLoss().costs
    ), valid


def scipy_from_jit(cost: jax.Array, valid: jax.Array) -> jax.Array:
    """SciPy at its best: one callback for the batch, on real targets only."""

    def solve(cost: np.ndarray, counts: np.ndarray) -> np.ndarray:
        cost, query = np.asarray(cost), np.full(valid.shape, -1, np.int32)
        for index, count in enumerate(np.asarray(counts).tolist()):
            query[index, :count] = linear_sum_assignment(cost[index, :count])[1]
        return query

    return jax.pure_callback(
        solve, jax.ShapeDtypeStruct(valid.shape, np.int32), cost, valid.sum(-1)
    )


def optax_vmapped(cost: jax.Array, valid: jax.Array) -> jax.Array:
    """Optax has no mask. Rows of one constant cost leave the real targets' optimum as it is."""
    rows, columns = jax.vmap(optax.assignment.hungarian_algorithm)(cost * valid[..., None])
    return jax.numpy.take_along_axis(columns, rows.argsort(), axis=-1)


def benchmark_matchers(rng: np.random.Generator) -> None:
    solvers = {
        "SciPy": scipy_from_jit,
        "Hungarian": lambda cost, valid: matching.hungarian(cost, valid).query,
        "auction": lambda cost, valid: matching.auction(cost, valid).query,
        "greedy": lambda cost, valid: matching.greedy(cost, valid).query,
        "Optax": optax_vmapped,
    }
    ratios = [("SciPy", "Hungarian"), ("Optax", "Hungarian"), ("SciPy", "auction")]
    header = ["Costs", "Problems x queries", *(f"{name}, ms" for name in solvers)]
    header += [*(f"{ours} over {peer}" for peer, ours in ratios), "Auction's worst excess"]
    print_row(*header)
    print_row(*["---"] * len(header))
    compilations = dict.fromkeys(solvers, 0.0)
    for kind, problems, queries in CASES:
        cost, valid = detr_costs(rng, kind, problems, queries)
        calls, totals = {}, {}
        for name, solver in solvers.items():
            start = time.perf_counter()
            calls[name] = partial(jax.jit(solver).lower(cost, valid).compile(), cost, valid)
            compilations[name] = max(compilations[name], time.perf_counter() - start)
            chosen = np.take_along_axis(
                np.asarray(cost, float), np.asarray(calls[name]())[..., None], -1
            )
            totals[name] = (chosen[..., 0] * np.asarray(valid)).sum(-1)
        excess = {name: (total - totals["SciPy"]).max() for name, total in totals.items()}
        assert max(excess["Hungarian"], excess["Optax"]) < 1e-4 and excess["auction"] < 0.01, excess
        slow = {"Optax": calls.pop("Optax")}
        times = median_seconds(calls, rounds=5, repeats=10) | median_seconds(slow, 1, 3)
        print_row(
            kind,
            f"{problems} x {queries}",
            *(f"{1e3 * times[name]:.2f}" for name in solvers),
            *(f"{times[peer] / times[ours]:.1f}x" for peer, ours in ratios),
            f"{excess['auction']:.4f}",
        )
    print("\nLongest compilation:", ", ".join(f"{n} {s:.1f} s" for n, s in compilations.items()))


def jaxdet_step(source: str, images: Images, targets: Targets) -> tuple[Callable[[], Any], float]:
    """The trainer's own step, and the last layer's loss before any update."""
    pretrained, frozen = (
        weights.convert(weights.download(source)),
        ("backbone/stem/*", "backbone/stage1_*"),
    )
    model, variables = (
        pretrained.model.clone(dropout=0.0),
        unflatten_dict(pretrained.variables, sep="/"),
    )
    last_layer = model.clone(criterion=SetLoss(auxiliary=False))
    loss = jax.jit(lambda v: last_layer.apply(v, images, targets, False, method="loss").total)(
        variables
    )
    changes = {"model": model, "optimizer.learning_rate": 1e-5, "optimizer.frozen": frozen}
    experiment, devices = recipes.detr().override(changes), parallel.Devices.sharing(1)
    state = devices.replicate(State.create(variables, experiment.optimizer))
    inputs = devices.repeat(Scalars.of(experiment)), *devices.split((images, targets))
    step = devices.map(partial(train_step, model, experiment.optimizer), donate=(0,))

    def call() -> Any:
        nonlocal state
        state, _ = step(state, *inputs)
        return state

    return call, float(loss)


def transformers_steps(source: str, images: Images, targets: Targets) -> tuple[dict, float]:
    """Channels-last, with a fused optimiser, and in bfloat16 too where the hardware has it."""
    import torch
    import transformers

    from jaxdet.layers.features import FeatureMap

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"

    def tensor(array: Any) -> torch.Tensor:
        return torch.tensor(np.asarray(array), device=device)

    transformers.logging.set_verbosity_error()
    model = transformers.DetrForObjectDetection.from_pretrained(source, dropout=0.0)
    model.to(device, memory_format=torch.channels_last).train()
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("backbone" not in name or any(f"layer{n}" in name for n in "234"))
    pixels = tensor(FeatureMap.of(images).values).permute(0, 3, 1, 2)
    boxes = ops.xyxy_to_cxcywh(targets.boxes / ops.extent(images.sizes))
    labels = [
        {"class_labels": tensor(own_labels[valid]).long(), "boxes": tensor(own_boxes[valid])}
        for own_boxes, own_labels, valid in zip(boxes, targets.labels, targets.valid, strict=True)
    ]
    loss = model(pixel_values=pixels, labels=labels).loss.item()
    model.config.auxiliary_loss = True
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trainable, 1e-5, fused=True)

    def call(bfloat16: bool) -> None:
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            loss = model(pixel_values=pixels, labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trainable, 0.1)
        optimizer.step()
        trainable[-1].sum().item()  # waits for the device

    calls = {"transformers": partial(call, False)}
    if device == "cuda" or "bf16" in cpu_info():
        calls["transformers, bfloat16"] = partial(call, True)
    return calls, loss


def benchmark_step(rng: np.random.Generator, batch: int = 2, size: tuple = (384, 512)) -> None:
    source = "facebook/detr-resnet-50"
    images = Images(
        rng.integers(256, size=(batch, *size, 3), dtype=np.uint8), np.array([size] * batch)
    )
    boxes = random_boxes(rng, batch, SLOTS) * np.array(size[::-1] * 2, np.float32)
    valid = np.tile(np.arange(SLOTS) < 7, (batch, 1))
    targets = Targets(boxes, rng.integers(CLASSES, size=valid.shape), valid)
    ours, our_loss = jaxdet_step(source, images, targets)
    theirs, their_loss = transformers_steps(source, images, targets)
    assert abs(our_loss / their_loss - 1) < 1e-2, (our_loss, their_loss)
    calls = {"jaxdet": ours, **theirs}
    first = {name: seconds(call) for name, call in calls.items()}
    median_seconds(calls, rounds=1, repeats=2)
    times = median_seconds(calls, rounds=3, repeats=3)
    print(f"\nDETR-R50 training step, batch {batch} at {size[0]}x{size[1]}.", end=" ")
    print(
        f"Loss {our_loss:.5f}, and {their_loss:.5f} in transformers {version('transformers')}",
        end=" ",
    )
    print(f"on torch {version('torch')}.\n")
    print_row("Side", "First step, s", "Step, s", "jaxdet's speed over it")
    print_row(*["---"] * 4)
    for name, own in times.items():
        print_row(name, f"{first[name]:.1f}", f"{own:.3f}", f"{own / times['jaxdet']:.2f}x")


def cpu_info() -> str:
    return Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["matchers", "step"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    runtime.configure()
    jax.config.update("jax_enable_compilation_cache", False)
    names = [
        line.split(": ")[1] for line in cpu_info().splitlines() if line.startswith("model name")
    ]
    processor = names[0] if names else platform.machine()
    print(f"{jax.devices()[0].device_kind}; {os.cpu_count()} cores of {processor}")
    print(
        ", ".join(f"{name} {version(name)}" for name in ("jaxdet", "jax", "scipy", "optax")), "\n"
    )
    for name, run in {"matchers": benchmark_matchers, "step": benchmark_step}.items():
        if arguments.only in (None, name):
            run(np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
