"""From the user's `method=` to a settings object."""

from importlib import import_module
from typing import Any

from fastktd.kernels.threads import hold_blas
from fastktd.method import Denoiser, Enhancer, Filler
from fastktd.problem import Problem

# Each name is also that of the method's package, which is imported only when it is chosen.
_DENOISERS = {"grouped": "Grouped", "lowrank": "LowRank", "lrd": "LRD"}
_FILLERS = _DENOISERS | {"ktd": "KTD"}
_ENHANCERS = {"lrd": "Enhancement"}


def _settings(method: Any, auto: str, classes: dict[str, str], able: type, verb: str) -> Any:
    if isinstance(method, str):
        name = auto if method == "auto" else method
        if name in classes:
            package = import_module(f"fastktd.{name}")
            hold_blas()
            return getattr(package, classes[name])()
    elif isinstance(method, able) and not isinstance(method, type):
        return method
    raise ValueError(
        f"to {verb}, method must be one of {['auto', *classes]} or an instance of "
        f"{' or '.join(classes.values())}; got {method!r}"
    )


def _suited_to(problem: Problem) -> str:
    """Patches need neighbours, and an unordered axis has none."""
    return "lowrank" if problem.unordered else "grouped"


def filler(method: str | Filler, problem: Problem) -> Filler:
    return _settings(method, _suited_to(problem), _FILLERS, Filler, "fill gaps")


def denoiser(method: str | Denoiser, problem: Problem) -> Denoiser:
    return _settings(method, _suited_to(problem), _DENOISERS, Denoiser, "denoise")


def enhancer(method: str | Enhancer) -> Enhancer:
    return _settings(method, "lrd", _ENHANCERS, Enhancer, "enhance")
