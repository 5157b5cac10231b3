"""Fill gaps in and remove noise from N-dimensional data, with no training and no GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastktd.api import complete, denoise, enhance, estimate_noise, holdout_error
    from fastktd.grouped import Grouped
    from fastktd.ktd import KTD
    from fastktd.lowrank import LowRank
    from fastktd.lrd import LRD, Enhancement
    from fastktd.noise import Noise

__all__ = [
    "KTD",
    "LRD",
    "Enhancement",
    "Grouped",
    "LowRank",
    "Noise",
    "complete",
    "denoise",
    "enhance",
    "estimate_noise",
    "holdout_error",
]

# Imported on first use: Numba alone takes longer to import than `fastktd --help` may.
_HOMES = {
    "KTD": "ktd",
    "LRD": "lrd",
    "Enhancement": "lrd",
    "Grouped": "grouped",
    "LowRank": "lowrank",
    "Noise": "noise",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fastktd' has no attribute {name!r}")
    return getattr(import_module(f"fastktd.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
