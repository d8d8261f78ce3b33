"""A prepared split's annotations as arrays. They lie between its images, so large ones are kept."""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet import machine
from jaxdet.data.readers.tfds_builders import Examples
from jaxdet.terminal import progress_bar

_LEAST_KEPT = 1000  # examples
_VERSION = 1  # of what a row holds


def indexed(
    folder: Path,
    split: str,
    examples: Examples,
    row: Callable[[Any], dict[str, Sequence[Any]]],
) -> dict[str, np.ndarray]:
    """Each of the rows' lists, joined over the examples."""
    files = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(folder.iterdir())]
    key = hashlib.sha256(repr((_VERSION, folder.resolve(), split, files)).encode()).hexdigest()
    kept = machine.cache_folder() / "tfds" / f"{key[:32]}.npz"
    if kept.exists():
        with np.load(kept) as arrays:
            return dict(arrays)
    lists: dict[str, list[Any]] = defaultdict(list)
    with progress_bar() as bar:
        for index in bar.track(range(len(examples)), description=f"Indexing {split}"):
            for name, values in row(examples[index]).items():
                lists[name] += values
    columns: dict[str, Any] = {name: np.array(values) for name, values in lists.items()}
    if len(examples) >= _LEAST_KEPT:
        with suppress(OSError):  # without a cache, the next opening is only slower
            kept.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=kept.parent, delete=False) as draft:
                np.savez(draft, **columns)
            Path(draft.name).replace(kept)
    return columns
