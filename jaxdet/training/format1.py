"""Reads the Orbax checkpoints of run format 1."""

from pathlib import Path
from typing import Any

import jax

SCORE, DRAFTS = "metrics/metrics", "*.orbax-checkpoint-tmp*"


def wrote(path: Path) -> bool:
    return (path / "variables").is_dir()


def notes(path: Path) -> dict[str, Any]:
    return _read("checkpointables_metadata", path).custom_metadata


def items(path: Path, *names: str) -> dict[str, Any]:
    return _read("load_checkpointables", path, dict.fromkeys(names))


def _read(function: str, path: Path, *arguments: Any) -> Any:
    from orbax.checkpoint import v1 as orbax  # slow to import

    me = jax.process_index()
    alone = orbax.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    with orbax.Context(multiprocessing_options=alone if jax.process_count() > 1 else None):
        return getattr(orbax, function)(path.absolute(), *arguments)
