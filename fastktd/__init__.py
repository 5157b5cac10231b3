"""Fill gaps in and remove noise from N-dimensional data, with no training and no GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastktd.methods.registry import METHODS
from fastktd.runtime import forks  # noqa: F401  (it must see the first lazy import)

if TYPE_CHECKING:
    from fastktd.api import (
        complete,
        deconvolve,
        denoise,
        enhance,
        estimate_noise,
        find_spikes,
        holdout_error,
    )
    from fastktd.imputer import Imputer as Imputer
    from fastktd.methods.grouped import Grouped
    from fastktd.methods.ktd import KTD
    from fastktd.methods.lowrank import LowRank
    from fastktd.methods.lrd import LRD, Enhancement
    from fastktd.noise import Noise

# Without `Imputer`, or `import *` and `help` would need scikit-learn.
__all__ = [
    "KTD",
    "LRD",
    "Enhancement",
    "Grouped",
    "LowRank",
    "Noise",
    "complete",
    "deconvolve",
    "denoise",
    "enhance",
    "estimate_noise",
    "find_spikes",
    "holdout_error",
]

# Imported on first use: Numba alone takes longer to import than `fastktd --help` may.
_HOMES = {"Imputer": "imputer", "Noise": "noise"} | {
    settings: f"methods.{name}" for name in METHODS for settings in METHODS[name].values()
}


def __getattr__(name: str) -> Any:
    if name not in {*__all__, *_HOMES}:
        raise AttributeError(f"module 'fastktd' has no attribute {name!r}")
    return getattr(import_module(f"fastktd.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
