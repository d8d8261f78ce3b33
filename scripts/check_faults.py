"""Interrupts training in many ways, and checks that it ends as an undisturbed run does.

usage: python -m scripts.check_faults [--kills N] [--seed N]

A small model, with dropout, augmentation and a moving average, trains on the CPU. After each fault
the same command starts again. The last and the best weights, the optimiser's state and the log must
then be identical, bit for bit. It takes about ten minutes on 2 cores, and needs Linux.
"""

import argparse
import itertools
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax

from jaxdet.training import Run
from jaxdet.training.checkpoints import Checkpoints

EXPERIMENT = (
    *("quickstart", "steps=240", "evaluations=4", "log_every=7", "batch_size=4", "image_size=64"),
    *("model.dropout=0.1", "ema=0.99", "augment=RandomFlip,RandomResize"),
)
PATIENCE_SECONDS = 180


class Command:
    """`jaxdet train`, in one process or in several on the loopback interface."""

    def __init__(self, arguments: Sequence[Any], out: Path, processes: int = 1, devices: int = 1):
        self.run = Run(out)
        with socket.create_server(("127.0.0.1", 0)) as unused:
            address = f"127.0.0.1:{unused.getsockname()[1]}"
        environment = os.environ | {
            "JAX_PLATFORMS": "cpu",
            "JAX_NUM_CPU_DEVICES": str(devices),
            "JAX_NUM_PROCESSES": str(processes),
            "JAX_COORDINATOR_ADDRESS": address,
        }
        words = [sys.executable, "-m", "jaxdet", "train", *map(str, arguments), "--out", str(out)]
        self._logs = [out.with_name(f"{out.name}.{index}.log") for index in range(processes)]
        self.processes = []
        for index, log in enumerate(self._logs):
            with log.open("w") as file:
                own = environment | {"JAX_PROCESS_ID": str(index)}
                self.processes.append(subprocess.Popen(words, env=own, stdout=file, stderr=file))

    @property
    def output(self) -> str:
        return "".join(log.read_text() for log in self._logs)

    def until(self, condition: Callable[[], Any]) -> bool:
        """False if the command ends first."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.processes[0].poll() is not None or time.monotonic() > deadline:
                return False
            time.sleep(0.0005)
        return True

    def until_it_logs(self) -> bool:
        file = self.run.metrics_file
        if not self.until(lambda: "Devices:" in self.output):  # the log has been rewound by now
            return False
        before = file.stat().st_size
        return self.until(lambda: file.stat().st_size > before)

    def wait(self) -> list[int]:
        try:
            return [process.wait(PATIENCE_SECONDS) for process in self.processes]
        finally:
            for process in self.processes:
                process.kill()


def outcome(run: Run) -> Any:
    """Everything that must repeat. Times do not."""
    checkpoints = Checkpoints(run.checkpoint_folder)
    arrays = jax.tree.map(lambda x: x.tobytes(), (checkpoints.latest(), checkpoints.best()))
    lines = [{k: v for k, v in line.items() if "second" not in k} for line in run.metrics()]
    return arrays, lines, sorted(path.name for path in checkpoints.folder.iterdir())


def kill_at_any_time(command: Command, rng: random.Random) -> str | None:
    time.sleep(rng.uniform(1, 12))
    return _killed(command, 0, "SIGKILL at any time from the start")


def kill_in_training(command: Command, rng: random.Random, index: int = 0) -> str | None:
    command.until_it_logs()
    time.sleep(rng.uniform(0, 1))
    whom = f"process {index} of 2" if len(command.processes) > 1 else "training or evaluation"
    return _killed(command, index, f"SIGKILL in {whom}")


def kill_in_a_save(command: Command, rng: random.Random) -> str | None:
    draft = command.run.checkpoint_folder / ".draft"
    command.until_it_logs()
    command.until(draft.exists)
    time.sleep(rng.uniform(0, 0.004))
    killed = _killed(command, 0, "SIGKILL just after a save")
    return "SIGKILL within a save" if killed and draft.exists() else killed


def ask_to_stop(command: Command, rng: random.Random, number: signal.Signals) -> str | None:
    command.until_it_logs()
    time.sleep(rng.uniform(0, 0.5))
    command.processes[-1].send_signal(number)
    statuses = set(command.wait())
    if statuses == {0}:
        return None
    if "Interrupted" in command.output:  # or it came before the first step, with nothing to save
        assert statuses == {128 + number}, command.output
        saved = Checkpoints(command.run.checkpoint_folder).steps[-1]
        assert saved >= command.run.metrics()[-1]["step"], "a logged step was not saved"
    return f"{number.name} to one of {len(command.processes)}"


def refuse_a_write(command: Command, _: random.Random) -> str | None:
    """A limit on the size of files fails a write as a full disk does."""
    if not command.until_it_logs():
        return None
    resource.prlimit(command.processes[0].pid, resource.RLIMIT_FSIZE, (2**19, 2**19))
    if command.wait() == [0]:
        return None
    assert "Make room" in command.output, command.output
    return "A write refused within a save"


def _killed(command: Command, index: int, name: str) -> str | None:
    command.processes[index].kill()
    statuses = command.wait()
    assert statuses[index] in (0, -signal.SIGKILL), command.output
    return name if statuses[index] else None


def survive(faults: Iterator[Callable], count: int, processes: int, rng: random.Random) -> Counter:
    """Trains as many runs as it takes to meet `count` faults."""
    met: Counter = Counter()
    with tempfile.TemporaryDirectory() as folder:
        start = partial(Command, EXPERIMENT, processes=processes)
        undisturbed = start(Path(folder, "undisturbed"))
        assert not any(undisturbed.wait()), undisturbed.output
        for number in itertools.count():
            out = Path(folder, str(number))
            while met.total() < count and (fault := next(faults)(start(out), rng)):
                met[fault] += 1
            last = start(out)
            assert not any(last.wait()), last.output
            assert outcome(last.run) == outcome(undisturbed.run), f"Run {number} ended otherwise."
            print(f"{processes} process(es), run {number}: identical, {met.total()} faults so far")
            if met.total() >= count:
                break
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    term, ctrl_c = (partial(ask_to_stop, number=n) for n in (signal.SIGTERM, signal.SIGINT))
    plans = [
        ([kill_in_training, kill_in_a_save, kill_at_any_time], arguments.kills, 1),
        ([term, refuse_a_write, ctrl_c], 6, 1),
        ([partial(kill_in_training, index=1), kill_in_training, term], 6, 2),
    ]
    met = sum((survive(itertools.cycle(faults), *rest, rng) for faults, *rest in plans), Counter())
    print("\n| Fault | Times |\n| --- | --- |")
    for fault, times in met.items():
        print(f"| {fault} | {times} |")


if __name__ == "__main__":
    main()
