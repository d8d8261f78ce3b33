"""How much the matching of the validation objects changes between evaluations."""

import numpy as np
from jaxtyping import Int

from jaxdet.run_folder import Run, flush_to_disk


def record_matches(run: Run, step: int, matches: Int[np.ndarray, " objects"]) -> float | None:
    """Stores each object's query, and gives the share that changed since the last evaluation."""
    folder = run.path / "matches"
    folder.mkdir(exist_ok=True)
    np.save(folder / f"{step}.npy", matches)
    flush_to_disk(folder / f"{step}.npy")
    earlier = [folder / f"{line['step']}.npy" for line in run.validations()]
    if not (len(matches) and earlier and earlier[-1].exists()):
        return None
    return float(np.mean(np.load(earlier[-1]) != matches))
