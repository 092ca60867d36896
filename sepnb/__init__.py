"""Linear separability in rectifier networks: the tools under the book.

Names load on first use, so importing the package loads neither torch nor matplotlib.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "geometry": (
        "Category",
        "categorize",
        "convex_separability",
        "decompose",
        "linear_separability",
        "quasi_separability",
    ),
    "rectifier": ("BRLT", "separating_network"),
    "classifier": ("DistancePreservingClassifier",),
    "check": ("check_table",),
    "hebb": ("hebb_risk", "hebb_risk_approx", "simulate_hebb"),
    "probing": ("probe_layers",),
    "results": ("Profile",),
}
_MODULES = (*_EXPORTS, "datasets", "nn", "plotting", "study")
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES])
