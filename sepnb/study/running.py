"""Run many trials as independent jobs, and keep each as it finishes."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from sepnb._hardware import Device, check_device_name, find_devices
from sepnb.results.trials import Trial, difference, load_trials, trial_files
from sepnb.study.protocol import DEPTHS, MAX_TRIALS, Protocol
from sepnb.study.trial import load_images, run_trial
from sepnb.study.workers import default_jobs, least_busy, on_cluster, on_this_machine

Folder = str | os.PathLike[str]


def run_study(
    protocol: Protocol,
    out: Folder,
    *,
    trials: int,
    depths: Sequence[int] = DEPTHS,
    cifar: Folder | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: Device | None = None,
    precision: str | None = None,
    progress: bool = True,
) -> list[Trial]:
    """Run seeds 0 to ``trials - 1`` of each network, and return those trials.

    Each trial is written to `out` as it finishes, and those already there are not run again. A
    trial uses one thread, so its result does not depend on the number of workers.

    Parameters
    ----------
    protocol, out
        What to run, and a folder that holds no other protocol's trials.
    trials, depths
        The number of seeds, at most 10,000, and the networks' numbers of convolutions.
    cifar
        Where CIFAR-10 is, on every worker. See `sepnb.datasets.cifar.load_cifar10`.
    jobs
        Local worker processes. The default is eight for each CUDA card, or four without one, as
        far as the cores and the memory allow.
    scheduler
        The address of a Dask scheduler, whose workers then run the trials.
    device
        ``"cpu"``, ``"mps"``, ``"cuda"`` for every card, or one such as ``"cuda:1"``. The default
        is ``SEPNB_DEVICE``, or else the first of CUDA, MPS and the CPU that can run a kernel.
    precision
        ``"float32"`` or ``"bfloat16"``. The default is ``SEPNB_PRECISION``, or else bfloat16 on a
        device that has instructions for it.
    progress
        Show a progress bar with the time left.
    """
    if trials < 1 or (jobs is not None and jobs < 1):
        raise ValueError(f"trials and jobs must be at least 1, got {trials} and {jobs}")
    if trials > MAX_TRIALS:
        raise ValueError(f"trials must be at most {MAX_TRIALS:,}, got {trials:,}")
    if not depths or set(depths) - set(DEPTHS):
        raise ValueError(f"depths must be among {DEPTHS}, got {tuple(depths)}")
    if jobs and scheduler:
        raise ValueError("give jobs or scheduler, not both")
    # Workers do not see this process's environment, so its settings travel with each job.
    if device := device or os.environ.get("SEPNB_DEVICE"):
        check_device_name(device) if scheduler else find_devices(device)
    precision = precision or os.environ.get("SEPNB_PRECISION")
    cifar = cifar or os.environ.get("SEPNB_CIFAR")
    source = str(Path(cifar).expanduser().resolve()) if cifar else None
    digest = load_images(protocol.data, source).digest

    out = Path(out)
    wanted = [(depth, seed) for seed in range(trials) for depth in sorted(set(depths))]
    with ExitStack() as stack:
        stack.enter_context(_claim(out, repr((protocol, digest))))
        stored = load_trials(out) if trial_files(out) else []
        if stored and (change := difference(stored[0], protocol.to_dict(), digest)):
            raise ValueError(
                f"{out} holds trials of another protocol ({change}). Use another folder."
            )
        done = {(trial.depth, trial.seed) for trial in stored}
        todo = [key for key in wanted if key not in done]
        job = partial(_job, protocol, source, device, precision)
        if scheduler:
            results = on_cluster(partial(job, False), todo, scheduler)
        else:
            jobs = max(1, min(jobs or default_jobs(find_devices(device), protocol), len(todo)))
            results = on_this_machine(partial(job, progress and jobs == 1), todo, jobs)
        bar = tqdm(
            desc=protocol.name,
            total=len(wanted),
            initial=len(wanted) - len(todo),
            unit="trial",
            smoothing=0,
            disable=not progress,
        )
        stack.enter_context(bar)
        try:
            for trial in stack.enter_context(closing(results)):
                trial.save(out)
                latest = f"{trial.depth} layers, seed {trial.seed}: {trial.accuracy:.1%}"
                bar.set_postfix_str(latest, refresh=False)
                bar.update()
        except RuntimeError as error:  # a killed worker, or torch out of memory
            error.add_note(
                f"The finished trials are in {out}. Run again to resume, with fewer jobs if "
                "memory ran out."
            )
            raise
    return [t for t in load_trials(out) if t.depth in depths and t.seed < trials]


def _job(
    protocol: Protocol,
    cifar: str | None,
    device: Device | None,
    precision: str | None,
    progress: bool,
    key: tuple[int, int],
) -> Trial:
    with least_busy(find_devices(device)) as chosen:
        return run_trial(
            protocol, *key, cifar=cifar, device=chosen, precision=precision, progress=progress
        )


@contextmanager
def _claim(folder: Path, what: str) -> Iterator[None]:
    """Keep runs of anything else out of `folder`. Runs of the same thing may share it.

    Each run holds the lock of a file that is named for what it runs. The system frees the lock if
    the run is killed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    prefix = f".running-{hashlib.sha256(what.encode()).hexdigest()[:16]}"
    own = folder / f"{prefix}-{uuid.uuid4().hex}.lock"
    with ExitStack() as stack:
        with FileLock(folder / ".lock"):  # one run at a time looks and claims
            for other in folder.glob(".running-*.lock"):
                try:
                    FileLock(other).acquire(blocking=False).lock.release()
                    other.unlink(missing_ok=True)
                except Timeout:
                    if not other.name.startswith(prefix):
                        raise ValueError(
                            f"a run of another protocol is writing to {folder}. Use another folder."
                        ) from None
            stack.callback(own.unlink, missing_ok=True)
            stack.enter_context(FileLock(own))
        yield
