"""The matchers beside SciPy and Optax."""

import time
from functools import partial

import jax
import numpy as np
import optax
from scipy.optimize import linear_sum_assignment

from benchmarks.common import CLASSES, SLOTS, median_seconds, print_header, print_row, random_boxes
from jaxdet import matching
from jaxdet.losses import SetLoss
from jaxdet.structures import Targets

# name, problems (decoder layers x images), queries
CASES = [
    ("COCO-like", 96, 100),
    ("COCO-like", 96, 300),
    ("COCO-like", 112, 900),
    ("crowded", 24, 100),
    ("crowded", 24, 300),
    ("crowded", 24, 900),
]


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


def run(rng: np.random.Generator) -> None:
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
    print_header(*header)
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
