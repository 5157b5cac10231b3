"""Which method fills a problem."""

from typing import Any

from fastktd.methods.protocols import Filler, Quality
from fastktd.methods.registry import settings_for
from fastktd.problem.problem import Problem
from fastktd.problem.series import series_axes

# A trial takes a few seconds at this size. It is under that of a Dask array's sample, so that an
# array gets a trial or not whatever its container.
_LARGEST_TRIED = 1 << 20


def suited_to(problem: Problem) -> str:
    """Patches need neighbours, and an unordered axis has none."""
    return "lowrank" if problem.unordered else "grouped"


def filler(method: str | Filler, problem: Problem) -> Filler:
    return settings_for("complete", method, suited_to(problem), Filler)


def settled_filler(method: str | Filler, problem: Problem, quality: Quality) -> Filler:
    """`method` with its choices made. Where patches may not suit, "auto" also tries low rank."""
    settled: Any = filler(method, problem).for_filling(problem, quality)
    plain = not problem.unordered and problem.layout.channel_axis is None
    triable = plain and quality != "fast" and problem.values.size <= _LARGEST_TRIED
    if not (method == "auto" and triable and settled.may_not_suit(problem)):
        return settled
    from fastktd.tasks.blending import tried

    lowrank = filler("lowrank", problem)
    if series_axes(problem.values, problem.observed, ()) != [0]:
        return lowrank.for_filling(problem, quality)  # a trial would see only the largest units
    return tried([settled, lowrank], problem, quality)
