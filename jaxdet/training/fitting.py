"""From a run folder to the loop, and back."""

from contextlib import ExitStack, closing
from typing import Any

from jaxdet import config, parallel
from jaxdet.errors import UserError, some_of
from jaxdet.run_folder import FORMAT, Run
from jaxdet.terminal import note
from jaxdet.training.checkpoints import Checkpoints
from jaxdet.training.clock import Stopwatch, make_clock
from jaxdet.training.faults import Interrupts, obey, shortages_explained
from jaxdet.training.job import Job
from jaxdet.training.loop import Loop
from jaxdet.training.manifest import make_manifest
from jaxdet.training.profiling import Tracer
from jaxdet.training.recorder import Recorder
from jaxdet.training.resuming import Bookmark, find_start, identity
from jaxdet.training.state import State, Stored
from jaxdet.training.stepper import Stepper
from jaxdet.training.stopping import has_stalled


def fit(job: Job, run: Run, stopwatch: Stopwatch) -> None:
    """Trains into `run`, from its latest checkpoint if it has one. Only the leader opens it."""
    manifest = make_manifest(job.experiment, job.data, job.programs.devices)
    _refuse_disagreement(job, manifest)
    with Interrupts() as interrupts:
        with shortages_explained(job, run), ExitStack() as held:

            def claim() -> dict[str, Any] | None:
                held.enter_context(run.claim(manifest))
                start = find_start(run, manifest)
                if _is_over(job, run, start):
                    note(f"{run.path} is already trained, to step {start.step}.")
                    return None
                run.write_manifest(run.manifest | {"format": FORMAT})  # as its checkpoints will be
                return start._asdict()

            if start := job.hosts.from_leader(claim):
                _train(job, run, Bookmark(**start), stopwatch, interrupts)
        # Once all are here, the leader has written everything.
        if signal := max(job.hosts.gather(interrupts.received)):
            note(f"Interrupted. {run.path} is saved; repeat the command to resume it.")
            obey(signal)


def _train(job: Job, run: Run, start: Bookmark, command: Stopwatch, interrupts: Interrupts) -> None:
    experiment, hosts, samples = job.experiment, job.hosts, job.samples("train")
    if start.step:
        note(f"Resuming {run.path} after step {start.step}.")
    clock = make_clock(experiment, len(samples), start.position)
    loader = experiment.loader(
        samples, lambda batch: clock.progress_before(batch * experiment.echo)
    )
    first = job.echoes.oldest_from(start.step)
    with ExitStack() as stack:
        batches = stack.enter_context(closing(loader.batches(first, hosts.index, hosts.count)))
        stepper = Stepper(job, _first_state(job, run, start), batches, start.step)
        recorder = stack.enter_context(Recorder(job, run, start)) if hosts.is_leader else None
        tracer = stack.enter_context(
            Tracer(run.tensorboard_folder if recorder else None, experiment.profile)
        )
        watch = Stopwatch(command.origin - start.seconds)
        Loop(job, stepper, clock, watch, recorder, tracer, interrupts).run(start)


def _first_state(job: Job, run: Run, start: Bookmark) -> State:
    def stored() -> Stored:
        if start.step:
            return Checkpoints(run.checkpoint_folder).latest()
        return {"variables": job.initial_variables()}

    experiment, devices = job.experiment, job.programs.devices
    state = State.restore(job.hosts.from_leader(stored), experiment.optimizer, bool(experiment.ema))
    note(
        f"Devices: {len(devices)} of {len(parallel.Devices.all())} ({devices.platform})"
        + f" in each of {devices.processes} processes" * (devices.processes > 1)
        + f", in {job.programs.execution.precision}"
    )
    return devices.replicate(state)


def _is_over(job: Job, run: Run, start: Bookmark) -> bool:
    stalled = has_stalled(run.validations(), job.experiment)
    return start.is_the_end or (stalled and not start.awaits_evaluation)


def _refuse_disagreement(job: Job, manifest: dict[str, Any]) -> None:
    devices = {
        "devices": len(parallel.Devices.all()),
        "precision": job.programs.execution.precision,
    }
    first, *others = job.hosts.gather(identity(manifest) | devices)
    for index, other in enumerate(others, 1):
        if changes := list(config.differences(first, other)):
            raise UserError(
                f"From process 0 to process {index}, {some_of(changes)}. Give all the same "
                "command, data and devices, or set JAX_NUM_PROCESSES=1 to let each train alone."
            )
