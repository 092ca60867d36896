"""Spread jobs over processes or a Dask cluster, and yield their results as they finish."""

import os
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import TypeVar

import joblib
import psutil

Key = TypeVar("Key")
Result = TypeVar("Result")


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
