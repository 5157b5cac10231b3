"""What the user allows a fill to be: `max_gap=` and `bounds=`."""

import datetime
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from fastktd.methods.checks import is_count
from fastktd.numerics.gap_kinds import wide_gaps
from fastktd.problem.labels import NANOSECOND, Labels
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Box, Doubles, Shape

_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800}
# Months of 31 days are then one step of 30.
_SLACK = 0.15


def _nanoseconds(duration: Any) -> float:
    """NaN unless `duration` is one."""
    if isinstance(duration, datetime.timedelta):
        return duration.total_seconds() * 1e9
    if isinstance(duration, np.timedelta64):
        return float(duration.astype("m8[ns]") / NANOSECOND)
    found = re.fullmatch(r"(\d+\.?\d*) *([a-z]+)", str(duration).lower())
    return float(found[1]) * _SECONDS.get(found[2], math.nan) * 1e9 if found else math.nan


def _pair(bounds: Any) -> tuple[float, float]:
    pair = tuple(bounds) if np.iterable(bounds) else ()
    if len(pair) == 2 and all(end is None or isinstance(end, Real) for end in pair):
        low, high = (
            e if end is None else float(end)
            for end, e in zip(pair, (-math.inf, math.inf), strict=True)
        )
        if low <= high:
            return low, high
    raise ValueError(
        "bounds must be (low, high), with low <= high and None for no limit, or a mapping from "
        f"labels to such pairs; got {bounds!r}"
    )


def _is_entries(max_gap: Any) -> bool:
    return not isinstance(max_gap, np.timedelta64) and is_count(max_gap, 0)


@dataclass(frozen=True)
class Constraints:
    max_gap: Any = None
    bounds: Any = None
    labels: Labels = field(default_factory=Labels)
    step: float | None = None  # of the time axis, in nanoseconds

    def __post_init__(self) -> None:
        gap = self.max_gap
        if not (gap is None or _is_entries(gap) or _nanoseconds(gap) >= 0):
            raise ValueError(
                "max_gap must be a whole number of entries, 0 or more, or a duration such as '6h' "
                f"in {', '.join(_SECONDS)}; got {gap!r}"
            )
        if self.bounds is not None:
            for pair in self.bounds.values() if isinstance(self.bounds, Mapping) else [self.bounds]:
                _pair(pair)

    def widths(self, problem: Problem) -> dict[int, int]:
        """The widest gap that is filled, along each axis of the problem that counts."""
        if self.max_gap is None:
            return {}
        if _is_entries(self.max_gap):
            axes = [axis for axis in problem.ordered if problem.values.shape[axis] > 1]
            if not problem.ordered:
                raise ValueError("max_gap needs an ordered axis, and the data has none")
            return dict.fromkeys(axes, int(self.max_gap))
        if self.labels.time_axis is None or self.step is None:
            raise ValueError(
                f"max_gap={self.max_gap!r} is a duration, but the data has no axis of time stamps "
                "in order; give a number of entries"
            )
        axis = problem.layout.inner_axis(self.labels.time_axis)
        return {axis: int(_nanoseconds(self.max_gap) / self.step + _SLACK)}

    def _limits(self, problem: Problem, region: Box) -> tuple[Doubles, Doubles]:
        """The bounds in `region` of the user's array, to broadcast against the problem."""
        limits = np.array([-np.inf, np.inf]).reshape(2, *[1] * len(region))
        named = self.bounds if isinstance(self.bounds, Mapping) else {self.labels.name: self.bounds}
        for label, pair in named.items():
            ends = np.reshape(_pair(pair), (2, *[1] * len(region)))
            if label == self.labels.name:
                limits = np.broadcast_to(ends, limits.shape)
            elif place := self.labels.place_of(label):
                axis, slices = place
                chosen = np.isin(np.arange(region[axis].start, region[axis].stop), slices)
                limits = np.where(chosen.reshape(-1, *[1] * (len(region) - 1 - axis)), ends, limits)
            elif label not in self.labels.siblings:
                raise ValueError(f"bounds names {label!r}, but data has no such label")
        return problem.layout.inward(limits[0]), problem.layout.inward(limits[1])

    def applied(self, problem: Problem, region: Box, unseen: Bools) -> Problem:
        """`problem`, a `region` of the data, with its bounds and only the gaps that are to go."""
        gaps = problem.gaps & ~unseen if unseen.any() else problem.gaps
        if widths := self.widths(problem):
            gaps = gaps & ~wide_gaps(problem.gaps, widths)
        if self.bounds is None:
            return replace(problem, gaps=gaps)
        if np.iscomplexobj(problem.data):
            raise TypeError("bounds cannot limit complex data")
        return replace(problem, gaps=gaps, bounds=self._limits(problem, region))

    def overlap(self, problem: Problem, overlap: Shape) -> Shape:
        """A method's `overlap`, widened so that a block can tell which gaps are too wide."""
        widths = self.widths(problem)
        return tuple(max(margin, widths.get(axis, -1) + 1) for axis, margin in enumerate(overlap))
