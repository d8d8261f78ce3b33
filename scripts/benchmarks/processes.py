"""Timing whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

# The kernel's own figure for a child starts from its parent's, so the child reads this instead.
_REPORT = (
    "import atexit, sys; atexit.register(lambda: print(*[line.split()[1] for line in "
    "open('/proc/self/status') if 'VmHWM' in line], file=sys.stderr))\n"
)
_COMMAND = "from jaxdet.cli import main; main()"


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def python(code: str, arguments: Sequence[object] = (), cache: Path | None = None) -> Finished:
    """`cache` is the folder of compiled programs, which starts empty by default."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"XDG_CACHE_HOME": str(cache or empty), "HF_HOME": _hub_folder()}
        words, start = (
            [sys.executable, "-c", _REPORT + code, *map(str, arguments)],
            time.perf_counter(),
        )
        done = subprocess.run(words, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"{code} {arguments} failed:\n{done.stderr}")
    return Finished(seconds, int(done.stderr.split()[-1]) / 1024, done.stdout)


def command(*arguments: object, cache: Path | None = None) -> Finished:
    return python(_COMMAND, arguments, cache)


def _hub_folder() -> str:
    from huggingface_hub import constants

    return constants.HF_HOME
