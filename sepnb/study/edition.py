"""Which CIFAR-10 trials a build of the book draws: the stored ones, or a re-run."""

import os
from itertools import product

from sepnb._hardware import best_device, gpu_fault
from sepnb.results.storage import record_files
from sepnb.results.trials import Trial, load_trials
from sepnb.study.data import DATASETS
from sepnb.study.measurements import MEASUREMENTS, Options
from sepnb.study.protocol import DEFAULT_TRIALS, DEPTHS, MAX_TRIALS, PROFILES

_PAPER = MEASUREMENTS["paper"]


def book_trials(*, progress: bool = False) -> tuple[list[Trial], str]:
    """The trials for this build, and ``"stored"`` or ``"re-run"`` for its captions.

    A finished re-run under ``runs/`` takes the place of the stored trials, unless
    ``SEPNB_PROFILE`` is ``quick``. ``SEPNB_TRIALS`` sets how many seeds make it finished. Only
    with ``SEPNB_PROFILE=paper`` does this function run what is missing, and a build has done that
    before its first chapter.
    """
    if _profile() == "paper" and not _finished():
        _PAPER.run(_PAPER.folder, Options(seeds_wanted(), progress=progress))
    trials = [] if _profile() == "quick" else _finished()
    return (trials, "re-run") if trials else (load_trials(), "stored")


def prepare_book() -> str:
    """Re-run the trials if that was asked for or CUDA works, and say what the book will draw."""
    if _profile() != "quick" and not _finished():
        if _profile() != "paper" and (obstacle := _obstacle()):
            return f"The book will draw the stored trials: {obstacle}."
        _PAPER.run(_PAPER.folder, Options(seeds_wanted()))
    trials, origin = book_trials()
    where = f" in {_PAPER.folder}" if origin == "re-run" else ""
    return f"The book will draw the {len(trials)} {origin} trials{where}."


def seeds_wanted() -> int:
    """``SEPNB_TRIALS``, or the number of seeds that are stored."""
    text = os.environ.get("SEPNB_TRIALS", "").strip() or str(DEFAULT_TRIALS["paper"])
    if not (text.isdecimal() and 1 <= int(text) <= MAX_TRIALS):
        raise ValueError(f"SEPNB_TRIALS must be from 1 to {MAX_TRIALS:,}, got {text!r}")
    return int(text)


def _profile() -> str:
    profile = os.environ.get("SEPNB_PROFILE", "")
    if profile not in ("", *PROFILES):
        raise ValueError(f"SEPNB_PROFILE must be quick or paper, got {profile!r}")
    return profile


def _finished() -> list[Trial]:
    """The re-run's trials, or none if any is missing."""
    folder, wanted = _PAPER.folder, list(product(DEPTHS, range(seeds_wanted())))
    found = {(t.depth, t.seed): t for t in load_trials(folder)} if record_files(folder) else {}
    return [found[key] for key in wanted] if found.keys() >= set(wanted) else []


def _obstacle() -> str:
    """Why a build that was not asked to re-run the trials should not do so."""
    if best_device().type != "cuda":
        if fault := gpu_fault():
            return f"torch cannot use the GPU ({fault})"
        return "re-running them takes hours without CUDA (make paper does it)"
    try:
        DATASETS["cifar10"].images(None)
    except ValueError:
        if os.environ.get("SEPNB_CIFAR"):
            raise
        return "CIFAR-10 could not be downloaded (SEPNB_CIFAR can name a copy)"
    return ""
