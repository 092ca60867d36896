"""How many trials to run at once, and on which GPU each goes."""

import getpass
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import joblib
import psutil
import torch
from filelock import FileLock, Timeout

from sepnb.study.protocol import Protocol

#: A card runs such small kernels faster than one process can launch them, so several share it.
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
