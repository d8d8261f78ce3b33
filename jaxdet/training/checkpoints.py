"""Orbax checkpoints. The latest and the best are kept."""

from pathlib import Path
from typing import Any

from orbax.checkpoint import v1 as ocp

from jaxdet.errors import UserError
from jaxdet.structures import Variables
from jaxdet.training.clock import Position
from jaxdet.training.state import State


class Checkpoints:
    def __init__(self, folder: Path, writing: bool = False) -> None:
        keep = ocp.training.preservation_policies
        best = keep.BestN(get_metric_fn=_rank, n=1, keep_checkpoints_without_metrics=False)
        self._folder = folder.absolute()
        self._store = ocp.training.Checkpointer(
            self._folder,
            preservation_policy=keep.AnyPreservationPolicy([keep.LatestN(1), best]),
            cleanup_tmp_directories=writing,
        )

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def save(self, state: State, position: Position, ap: float | None) -> None:
        """`ap` is None for weights that were not evaluated."""
        items = {"variables": state.variables, "optimizer": state.moments}
        metrics = None if ap is None else {"AP": ap, "step": position.step}
        self._store.save_checkpointables(
            position.step, items, force=True, metrics=metrics, custom_metadata=position._asdict()
        )

    def position(self) -> Position:
        """Where the latest checkpoint was made, or the start."""
        if self._store.latest is None:
            return Position()
        stored: Any = self._store.checkpointables_metadata().custom_metadata
        return Position(**stored)

    def latest(self) -> tuple[Variables, dict[str, Any]]:
        items = self._load(None, "variables", "optimizer")
        return items["variables"], items["optimizer"]

    def best(self) -> Variables:
        """The weights of the highest validation AP, or the latest if none was evaluated."""
        if self._store.latest is None:
            raise UserError(f"{self._folder} holds no checkpoint yet. Let the run train further.")
        scored = [entry for entry in self._store.checkpoints if entry.metrics]
        step = max(scored, key=lambda entry: _rank(entry.metrics)).step if scored else None
        return self._load(step, "variables")["variables"]

    def _load(self, step: int | None, *items: str) -> dict[str, Any]:
        try:
            return self._store.load_checkpointables(step, dict.fromkeys(items))
        except (OSError, ValueError, KeyError) as error:
            raise UserError(
                f"{self._folder}: a checkpoint is damaged ({str(error)[:200]}). "
                "Restore it from a copy."
            ) from error


def _rank(metrics: Any) -> tuple[float, int]:
    return metrics["AP"], metrics["step"]
