"""The one runner: do the jobs of an experiment that its folder lacks, and keep each at once."""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypedDict

from filelock import FileLock, Timeout
from tqdm import tqdm

from sepnb._files import PARTIAL, write_whole
from sepnb._validation import as_count
from sepnb.results._records import RECORDS, R, Where, differences, read_folder, write_record
from sepnb.study._workers import Job, on_cluster, on_this_machine, perform


class Options(TypedDict, total=False):
    """Where the jobs of any experiment run. `run_study` describes them."""

    jobs: int | None
    scheduler: str | None
    device: Any
    progress: bool


@dataclass(frozen=True, kw_only=True)
class Work(Generic[R]):
    """What an experiment states: its record, its conditions, and its independent jobs.

    Attributes
    ----------
    name, kind
        Words for the progress bar, and the class of the records.
    jobs : dict
        Under the stem of each record's file, the function that makes the record from a `Job`.
    conditions, found
        What decides the results, and a function that reads the same from a record. A folder that
        holds a record of other conditions is refused.
    whole : callable
        Tells whether a record holds all that is wanted. If not, its job is done again.
    pattern
        Matches the records' files.
    size
        The memory that a job needs on a GPU, relative to a trial of the CNN study. With 0 the jobs
        stay on the CPU.
    """

    name: str
    kind: type[R]
    jobs: Mapping[str, Callable[[Job], R]]
    conditions: Mapping[str, Any]
    found: Callable[[R], Mapping[str, Any]] = lambda record: record.conditions()
    whole: Callable[[R], bool] = lambda record: True
    pattern: str = RECORDS
    size: float = 1

    def finished(self, out: Path) -> dict[str, R]:
        """The records in `out` that are whole, and have the files that were written with them."""
        stored = read_folder(self.kind, out, self.pattern)
        for record in stored.values():
            if changed := differences(self.found(record), self.conditions):
                raise ValueError(
                    f"{out} holds results of another protocol ({'; '.join(changed.values())}). "
                    "Use another folder."
                )
        return {
            stem: record
            for stem, record in stored.items()
            if self.whole(record) and all((out / name).is_file() for name in record.files)
        }

    def run(
        self,
        out: Where,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        device: Any = None,
        progress: bool = True,
    ) -> list[R]:
        """Do the jobs that `out` lacks, and return every job's record. Only this process writes."""
        from sepnb.study._cards import plan

        if jobs is not None and as_count(jobs, "jobs") and scheduler:
            raise ValueError("give jobs or scheduler, not both")
        out, (devices, fitting) = Path(out), plan(device, self.size, remote=bool(scheduler))
        with claim(out, repr(self.conditions), self.pattern):
            done = self.jobs.keys() & self.finished(out)
            jobs = max(1, min(jobs or fitting, len(self.jobs) - len(done)))
            do = partial(perform, devices, progress and jobs == 1 and not scheduler)
            todo = [partial(do, stem, job) for stem, job in self.jobs.items() if stem not in done]
            results = on_cluster(todo, scheduler) if scheduler else on_this_machine(todo, jobs)
            counts: Any = {"total": len(self.jobs), "initial": len(done), "unit": "job"}
            bar = tqdm(desc=self.name, smoothing=0, disable=not progress, **counts)
            try:
                with bar, closing(results):
                    for stem, record, files in results:
                        for name, content in files.items():  # first: the record marks the job done
                            write_whole(out / name, content)
                        write_record(record, out / f"{stem}.json")
                        bar.update()
            except RuntimeError as error:  # a killed worker, or torch out of memory
                error.add_note(
                    f"The finished results are in {out}. Run again to resume, with fewer jobs if "
                    "memory ran out."
                )
                raise
            stored = self.finished(out)
        return [stored[stem] for stem in self.jobs]


@contextmanager
def claim(folder: Path, what: str, pattern: str = RECORDS) -> Iterator[None]:
    """Keep runs of anything else out of `folder`. Runs of the same thing may share it.

    Each run holds the lock of a file that is named for what it runs. The system frees the lock if
    the run is killed. A run that finds itself alone clears away what such runs were writing.
    """
    folder.mkdir(parents=True, exist_ok=True)
    prefix = f".running-{hashlib.sha256(what.encode()).hexdigest()[:16]}"
    own = folder / f"{prefix}-{uuid.uuid4().hex}.lock"
    with ExitStack() as stack:
        with FileLock(folder / ".lock"):  # one run at a time looks and claims
            litter = list(folder.glob(str(Path(pattern).with_name(PARTIAL))))
            for other in folder.glob(".running-*.lock"):
                try:
                    FileLock(other).acquire(blocking=False).lock.release()
                    other.unlink(missing_ok=True)
                except Timeout:
                    litter = []
                    if not other.name.startswith(prefix):
                        raise ValueError(
                            f"a run of another protocol is writing to {folder}. Use another folder."
                        ) from None
            for path in litter:
                path.unlink(missing_ok=True)
            stack.callback(own.unlink, missing_ok=True)
            stack.enter_context(FileLock(own))
        yield
