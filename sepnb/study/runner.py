"""The one runner: make the files of an experiment that its folder lacks, and keep each at once."""

import hashlib
import uuid
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from filelock import FileLock, Timeout
from tqdm import tqdm

from sepnb.study.workers import on_cluster, on_this_machine

Key = TypeVar("Key", bound=Hashable)
Record = TypeVar("Record")


@dataclass(frozen=True, kw_only=True)
class Work(Generic[Key, Record]):
    """Independent jobs, each of which gives one record."""

    #: For the progress bar: the work's name, and what one job is called.
    name: str
    unit: str
    #: Runs at the same time in one folder must agree on this.
    identity: object
    keys: Sequence[Key]
    #: The keys that a folder holds. It raises `ValueError` if the files are not of this work.
    finished: Callable[[Path], Collection[Key]]
    #: Does one job, perhaps in another process. The flag allows it progress bars of its own.
    compute: Callable[[Key, bool], Record]
    #: Writes a record into a folder, and returns a few words for the progress bar.
    save: Callable[[Record, Path], str]


def run(
    work: Work[Key, Record],
    out: Path,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
) -> None:
    """Do the jobs that `out` lacks, here or on a Dask cluster. Only this process writes."""
    with claim(out, repr(work.identity)):
        done = work.finished(out)
        todo = [key for key in work.keys if key not in done]
        jobs = max(1, min(jobs, len(todo)))
        job = partial(_job, work.compute, progress and jobs == 1 and not scheduler)
        records = (
            on_cluster(job, todo, scheduler) if scheduler else on_this_machine(job, todo, jobs)
        )
        bar = tqdm(
            desc=work.name,
            total=len(work.keys),
            initial=len(work.keys) - len(todo),
            unit=work.unit,
            smoothing=0,
            disable=not progress,
        )
        try:
            with bar, closing(records):
                for record in records:
                    bar.set_postfix_str(work.save(record, out), refresh=False)
                    bar.update()
        except RuntimeError as error:  # a killed worker, or torch out of memory
            error.add_note(
                f"The finished {work.unit}s are in {out}. Run again to resume, with fewer jobs if "
                "memory ran out."
            )
            raise


def _job(compute: Callable[[Key, bool], Record], progress: bool, key: Key) -> Record:
    return compute(key, progress)


@contextmanager
def claim(folder: Path, what: str) -> Iterator[None]:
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
