"""Run many trials as independent jobs, and keep each as it finishes."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import joblib
import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from sepnb._hardware import best_device
from sepnb.results.trials import Trial, difference, load_trials, trial_files
from sepnb.study.protocol import DEPTHS, Protocol
from sepnb.study.trial import load_images, run_trial

Folder = str | os.PathLike[str]
#: The default number of CPU workers stops here, as each needs about 2 GB.
MAX_DEFAULT_JOBS = 4


def run_study(
    protocol: Protocol,
    out: Folder,
    *,
    trials: int,
    depths: Sequence[int] = DEPTHS,
    cifar: Folder | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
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
        The number of seeds, and the networks' numbers of convolutions.
    cifar
        Where CIFAR-10 is, on every worker. See `sepnb.datasets.cifar.load_cifar10`.
    jobs
        Local worker processes. The default is one for each GPU, or for each core up to four.
    scheduler
        The address of a Dask scheduler, whose workers then run the trials.
    progress
        Show a progress bar with the time left.
    """
    if trials < 1 or (jobs is not None and jobs < 1):
        raise ValueError(f"trials and jobs must be at least 1, got {trials} and {jobs}")
    if not depths or set(depths) - set(DEPTHS):
        raise ValueError(f"depths must be among {DEPTHS}, got {tuple(depths)}")
    if jobs and scheduler:
        raise ValueError("give jobs or scheduler, not both")
    out = Path(out)
    stored = load_trials(out) if trial_files(out) else []
    cifar = cifar or os.environ.get("SEPNB_CIFAR")
    source = str(Path(cifar).expanduser().resolve()) if cifar else None
    digest = load_images(protocol.data, source).digest
    if stored and (change := difference(stored[0], protocol.to_dict(), digest)):
        raise ValueError(f"{out} holds trials of another protocol ({change}). Use another folder.")
    out.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out).close()  # fail now, not after the first trial, if read-only

    wanted = [(depth, seed) for seed in range(trials) for depth in sorted(set(depths))]
    done = {(trial.depth, trial.seed) for trial in stored}
    todo = [key for key in wanted if key not in done]
    with ExitStack() as stack:
        slots = None
        if scheduler:
            stack.enter_context(_cluster(scheduler))
        else:
            jobs = max(1, min(jobs or _default_jobs(), len(todo)))
            slots = stack.enter_context(tempfile.TemporaryDirectory())
        parallel = joblib.Parallel(jobs or -1, return_as="generator_unordered", batch_size=1)
        bar = tqdm(
            desc=protocol.name,
            total=len(wanted),
            initial=len(wanted) - len(todo),
            unit="trial",
            smoothing=0,
            disable=not progress,
        )
        stack.enter_context(bar)
        job = joblib.delayed(_job)
        inner = progress and jobs == 1
        try:
            for trial in parallel(job(protocol, *key, source, slots, inner) for key in todo):
                trial.save(out)
                latest = f"{trial.depth} layers, seed {trial.seed}: {trial.accuracy:.1%}"
                bar.set_postfix_str(latest)
                bar.update()
        except RuntimeError as error:  # a killed worker, or torch out of memory
            error.add_note(
                f"The finished trials are in {out}. Run again to resume, with fewer jobs if "
                "memory ran out."
            )
            raise
    return [trial for trial in load_trials(out) if (trial.depth, trial.seed) in wanted]


def _default_jobs() -> int:
    if best_device().type != "cpu":
        return max(1, torch.cuda.device_count())
    return min(joblib.cpu_count(), MAX_DEFAULT_JOBS)


def _job(
    protocol: Protocol, depth: int, seed: int, cifar: str | None, slots: str | None, progress: bool
) -> Trial:
    with ExitStack() as stack:
        device = best_device()
        if slots and device.type == "cuda":
            slot = stack.enter_context(_free_slot(slots))
            device = torch.device("cuda", slot % torch.cuda.device_count())
        return run_trial(protocol, depth, seed, cifar=cifar, device=device, progress=progress)


@contextmanager
def _free_slot(folder: str) -> Iterator[int]:
    """The least number that no other running job holds."""
    for slot in count():
        try:
            held = FileLock(Path(folder) / str(slot)).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield slot
        return


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError(
            'a scheduler needs Dask: run pip install ".[cluster]" in the sepnb folder'
        ) from error
    with Client(address), joblib.parallel_config(backend="dask", wait_for_workers_timeout=3600):
        yield
