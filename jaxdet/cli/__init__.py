"""The `jaxdet` command: argument parsing and printing only."""

import atexit
import gc
import os
import sys
import threading

from jaxdet.cli.commands import app
from jaxdet.errors import DivergenceError, ResourceError, UserError

_SECONDS_TO_WAIT_FOR_PEERS = 10
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        _collect_garbage_seldom()
    facts: dict[str, bool] = {}
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name="jaxdet", obj=facts)
    except (UserError, DivergenceError, ResourceError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    finally:
        if facts.get("has_peers") and (status := getattr(sys.exception(), "code", 1)):
            _leave_soon(status)


def _collect_garbage_seldom() -> None:
    """Imports and tracing make many lasting objects. Visiting them takes a seventh of the start."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _leave_soon(status: int) -> None:
    """JAX waits minutes for the other processes to exit too, while they may wait for this one."""
    timer = threading.Timer(_SECONDS_TO_WAIT_FOR_PEERS, os._exit, [status])
    timer.daemon = True
    timer.start()
