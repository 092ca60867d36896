"""Spread jobs over processes, GPUs or a Dask cluster, and yield results as they finish."""

import getpass
import os
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TypeVar

import joblib
import psutil
import torch
from filelock import FileLock, Timeout

from sepnb.study.protocol import Protocol

Key = TypeVar("Key")
Result = TypeVar("Result")

#: One process cannot launch kernels as fast as a card runs them, so several share each card.
JOBS_PER_GPU, JOBS_ON_CPU = 8, 4
#: The bytes to allow for one job: in main memory, and on a card for every 16 of width.
HOST_BYTES, CARD_BYTES = 2.5e9, 3e9


def default_jobs(devices: Sequence[torch.device], protocol: Protocol) -> int:
    """As many jobs as pay on these devices, and as the cores and the free memory allow."""
    if devices[0].type == "cuda":
        free = min(torch.cuda.mem_get_info(device)[0] for device in devices)
        fit = int(free / (CARD_BYTES * max(1, protocol.width / 16)))
        jobs = len(devices) * max(1, min(JOBS_PER_GPU, fit))
    else:
        jobs = JOBS_ON_CPU if devices[0].type == "cpu" else 1
    fit = int(psutil.virtual_memory().available / HOST_BYTES)
    return max(1, min(jobs, joblib.cpu_count(), fit))


@contextmanager
def least_busy(devices: Sequence[torch.device]) -> Iterator[torch.device]:
    """Deal `devices` out among this user's jobs on this machine, whichever run they belong to.

    A job holds the least number that no other holds, and the numbers go round the devices.
    """
    if len(devices) == 1:
        yield devices[0]
        return
    for slot in count():
        path = Path(tempfile.gettempdir(), f"sepnb-{getpass.getuser()}-gpu-slot{slot}.lock")
        try:
            held = FileLock(path).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield devices[slot % len(devices)]
        return


def on_this_machine(
    job: Callable[[Key], Result], keys: Sequence[Key], jobs: int
) -> Generator[Result, None, None]:
    """Run `job` on each key, in `jobs` processes that end when this one does."""
    parallel = joblib.Parallel(
        jobs,
        return_as="generator_unordered",
        batch_size=1,
        initializer=_end_with,
        initargs=(os.getpid(),),
    )
    yield from parallel(map(joblib.delayed(job), keys))


def _end_with(pid: int) -> None:
    """A killed parent cannot stop its workers, so they watch it."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def on_cluster(
    job: Callable[[Key], Result], keys: Sequence[Key], address: str
) -> Generator[Result, None, None]:
    """Hand the scheduler every key at once, so that a worker that joins later gets a share."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise ValueError(
            'a scheduler needs Dask: run pip install ".[cluster]" in the sepnb folder'
        ) from error
    if not keys:
        return
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(1, timeout=3600)
        # Only `as_completed` holds the futures. Dask would compute one that is still held again
        # if the worker with its result died.
        for future in as_completed(client.map(job, keys, pure=False), loop=client.loop):
            try:
                yield future.result()
            except KilledWorker as error:
                raise RuntimeError(str(error)) from error
