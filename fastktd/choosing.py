"""From the user's `method=` to a settings object."""

from importlib import import_module
from typing import Any

from fastktd.kernels.threads import hold_blas
from fastktd.method import Denoiser, Enhancer, Filler, Quality
from fastktd.problem import Problem
from fastktd.series import series_axes

# Each name is also that of the method's package, which is imported only when it is chosen.
_DENOISERS = {"grouped": "Grouped", "lowrank": "LowRank", "lrd": "LRD"}
_FILLERS = _DENOISERS | {"ktd": "KTD"}
_ENHANCERS = {"lrd": "Enhancement"}
# A trial takes a few seconds at this size. It is under that of a Dask array's sample, so that an
# array gets a trial or not whatever its container.
_LARGEST_TRIED = 1 << 20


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


def settled_filler(method: str | Filler, problem: Problem, quality: Quality) -> Filler:
    """`method` with its choices made. Where patches may not suit, "auto" also tries low rank."""
    settled: Any = filler(method, problem).for_filling(problem, quality)
    plain = not problem.unordered and problem.layout.channel_axis is None
    triable = plain and quality != "fast" and problem.values.size <= _LARGEST_TRIED
    if not (method == "auto" and triable and settled.may_not_suit(problem)):
        return settled
    from fastktd.blending import tried

    lowrank = filler("lowrank", problem)
    if series_axes(problem.values, problem.observed, ()) != [0]:
        return lowrank.for_filling(problem, quality)  # a trial would see only the largest units
    return tried([settled, lowrank], problem, quality)


def denoiser(method: str | Denoiser, problem: Problem) -> Denoiser:
    return _settings(method, _suited_to(problem), _DENOISERS, Denoiser, "denoise")


def enhancer(method: str | Enhancer) -> Enhancer:
    return _settings(method, "lrd", _ENHANCERS, Enhancer, "enhance")
