"""The CNN experiment of Belcher et al. (2020): its protocol, networks and trials."""

from importlib import import_module
from typing import Any

from sepnb.study.protocol import CONTROLS, PROFILES, Protocol

# These need torch, which loads on first use.
_HOME = {
    "book_trials": "edition",
    "compare_measurements": "measurements",
    "newest_results": "measurements",
    "run_study": "running",
    "run_trial": "trial",
}

__all__ = [
    "CONTROLS",
    "PROFILES",
    "Protocol",
    "book_trials",
    "compare_measurements",
    "newest_results",
    "run_study",
    "run_trial",
]


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
