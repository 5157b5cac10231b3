"""Which method fills a problem: a race on hidden entries, which a clear winner ends early."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastktd.methods.protocols import Filler, Quality
from fastktd.methods.registry import settings_for
from fastktd.numerics.cross_validation import gap_length, windows
from fastktd.numerics.locality import is_local
from fastktd.problem.axes import MOST_COLOURS
from fastktd.problem.problem import Problem, prepare
from fastktd.problem.series import unit_axes
from fastktd.runtime.arrays import Bools, Floats
from fastktd.runtime.progress import silent

# The entries in each heat. A heat is run only on data this many times as large, the first on any.
_HEATS, _TIMES_LARGER = (1 << 15, 1 << 17), 8
# The blend takes several times as long as the grouped method. It runs if it cuts the squared error
# to this share, or if one of its own models is within the next factor of the grouped method.
_WORTHWHILE, _RIVAL = {"fast": 0.7, "balanced": 0.8, "best": 0.95}, 1.05
# Gaps longer than this in a stack are clouds or outages, under which neighbours may not be enough.
_SCATTERED = 4
# The grouped method stays in the blend if it has this share of it.
_LEAST_SHARE = 0.05
# A series with fewer entries, or on one axis, has too few patches to learn from.
_SMALLEST_PICTURE = 64 * 64


def suited_to(problem: Problem) -> str:
    """The denoiser for `problem`: patches need neighbours, and an unordered axis has none."""
    return "lowrank" if problem.unordered else "grouped"


def filler(method: str | Filler, auto: str = "grouped") -> Any:
    return settings_for("complete", method, auto, Filler)


@dataclass(frozen=True)
class _GroupedGuest:
    """The grouped method as a model in the low-rank blend; on each slice of `apart` by itself."""

    quality: Quality
    apart: tuple[int, ...]

    def __call__(self, values: Floats, observed: Bools, gaps: Bools) -> Floats:
        estimate = values.copy()
        for index in np.ndindex(*(n if a in self.apart else 1 for a, n in enumerate(values.shape))):
            box = tuple(slice(i, i + 1 if a in self.apart else None) for a, i in enumerate(index))
            if observed[box].any() and gaps[box].any():
                data, lost, unused = values[box], gaps[box], ~(observed[box] | gaps[box])
                if len(data) == 1:
                    part = prepare(data[0], missing=lost[0], ignore=unused[0], channel_axis=None)
                else:
                    part = prepare(data, missing=lost, ignore=unused, channel_axis=0)
                fill = filler("grouped").for_filling(part, self.quality).fill(part, silent)
                estimate[box] = fill * part.scaling.scale + part.origin
        return estimate


def _wins(errors: dict[str, float], quality: Quality) -> bool:
    """Whether the grouped method did well enough in a heat to run alone."""
    own = errors["guest"]
    rival = min(error for name, error in errors.items() if name not in ("guest", "blend"))
    return errors["blend"] >= _WORTHWHILE[quality] * own and rival >= _RIVAL * own


def selected(method: str | Filler, problem: Problem, quality: Quality) -> tuple[Filler, str]:
    """`method` with its choices made, and what "auto" came to."""
    if method != "auto":
        return filler(method).for_filling(problem, quality), ""
    spans = sum(problem.values.shape[axis] > 1 for axis in problem.ordered)
    slices = math.prod(problem.values.shape[axis] for axis in problem.ordered)
    if problem.unordered and (spans < 2 or slices < _SMALLEST_PICTURE):
        return filler("lowrank").for_filling(problem, quality), "lowrank"
    grouped = filler("grouped").for_filling(problem, quality), "grouped"
    stack = spans + (len(problem.values) > MOST_COLOURS) > 2
    clouded = stack and gap_length(problem.gaps, problem.ordered[-1]) > _SCATTERED
    if not (problem.unordered or spans < 2 or clouded) and is_local(
        problem.values, problem.observed
    ):
        return grouped
    invited, guest = True, _GroupedGuest(quality, ())
    for heat, entries in enumerate(_HEATS):
        if heat and problem.values.size < _TIMES_LARGER * entries:
            break
        for window in windows(problem, entries, 1):
            units = unit_axes(window.values, window.observed, window.unordered)
            guest = _GroupedGuest(quality, (*window.unordered, *units))
            shares, errors = filler("lowrank").trial(window, guest)
            invited = shares.get("guest", 0) >= _LEAST_SHARE
            if errors and not guest.apart and _wins(errors, quality):
                return grouped
    blend = replace(filler("lowrank"), _guest=guest if invited else None)
    return blend.for_filling(problem, quality), "lowrank + grouped" if invited else "lowrank"
