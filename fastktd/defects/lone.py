"""The quick check that runs by default: lone points, and among them salt and pepper."""

import math
from typing import NamedTuple, Self

import numpy as np

from fastktd.defects.frames import Frames, quantiles, step_of
from fastktd.kernels.lone import ranges, suspects
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Floats, Indices

# A point lies this many times its neighbours' range beyond it. Gaussian noise very rarely does.
_RANGES = 2
_LEAST_STEPS = 3  # a range of whole numbers counts as at least this wide
_GLINTS, _ABOVE_GLINTS = 5e-4, 2  # the share of entries, and the score
_LONE = 4  # the score that even single-look speckle and sparse photons do not reach
# A stuck value is that of this share of the points on its side, and of this many or more.
_STUCK, _FEWEST, _RAREST = 0.8, 4, 2e-5
_TOO_MANY_FOR_STARS = 0.005  # of all entries


def _offsets(strides: list[int], reach: int) -> Indices:
    """The square round an entry; on one side, as many entries in a row."""
    if len(strides) == 1:
        reach = 2 * reach * (reach + 1)
    steps = np.indices((2 * reach + 1,) * len(strides)).reshape(len(strides), -1).T - reach
    return (steps @ strides)[steps.any(1)]


def _commonest(values: Array) -> tuple[float, int]:
    """The value, and how many have it."""
    distinct, counts = np.unique(values, return_counts=True)
    return (distinct[counts.argmax()], int(counts.max())) if values.size else (np.nan, 0)


def _spreads(problem: Problem, frames: Frames, places: Indices) -> Floats | float:
    """How far the scene usually lies from its middle; in a table, the series at `places`."""
    if not (problem.unordered and places.size):
        return 1.0  # by the problem's scaling
    low, high = quantiles(
        frames.inward(problem.values), frames.inward(problem.observed), 0.05, 0.95
    )
    shape = problem.values.shape
    spreads = ((high - low) / 2).reshape(
        [n if a in frames.series else 1 for a, n in enumerate(shape)]
    )
    return np.broadcast_to(np.where(spreads > 0, spreads, np.inf), shape).flat[places]


class Points(NamedTuple):
    """The entries of a problem that stand out from their frame."""

    places: Indices  # flat
    # The height above the neighbours' range, over twice that range plus the scene's spread. It is
    # negative for a point that lies below them.
    scores: Floats

    @classmethod
    def of(cls, problem: Problem, frames: Frames) -> Self:
        values, observed = problem.values, problem.observed
        strides = [math.prod(values.shape[axis + 1 :]) for axis in frames.sides]
        places = suspects(values, observed, _offsets(strides, 1))
        low, high = ranges(values, observed, places, _offsets(strides, 2))
        heights = values.ravel()[places] - values.ravel()[places].clip(low, high)
        least = _RANGES * np.maximum(high - low, _LEAST_STEPS * step_of(problem))
        places, heights, least = (a[np.abs(heights) > least] for a in (places, heights, least))
        return cls(places, heights / (least + _spreads(problem, frames, places)))

    @property
    def likely(self) -> Indices:
        """Those that are likely to be spikes."""
        return self.places[np.abs(self.scores) > 1]

    def misleading(self, problem: Problem) -> Indices:
        """Those that would spoil a fill beside them. If they are few, the lower ones are glints."""
        if self.likely.size > _GLINTS * np.count_nonzero(problem.observed):
            return self.likely
        return self.places[np.abs(self.scores) > _ABOVE_GLINTS]

    @property
    def lone(self) -> Indices:
        """Those that are no noise, and would disturb a denoiser."""
        return self.places[np.abs(self.scores) > _LONE]

    def salt_and_pepper(self, problem: Problem) -> tuple[float, ...]:
        """The two values, in the user's units, that points are stuck at; or none.

        Saturated stars share a value too, so one side alone does not count. Pepper does not stand
        out in the dark, though, nor salt on white: there it is enough that it is as common.
        """
        if self.places.size < _FEWEST or np.iscomplexobj(problem.data):
            return ()
        data, size = problem.layout.inward(problem.data), np.count_nonzero(problem.observed)
        values = data[np.unravel_index(self.places, data.shape)]
        sides = [values[sign * self.scores > 0] for sign in (1, -1)]
        (salt, _), (pepper, _) = found = [_commonest(side) for side in sides]
        bright, dark = (
            count * (count >= max(_STUCK * side.size, _FEWEST))
            for (_, count), side in zip(found, sides, strict=True)
        )
        if min(bright, dark) > _RAREST * size and salt > pepper:
            return salt, pepper
        value, count, other, end = (
            (salt, bright, pepper, np.min) if bright > dark else (pepper, dark, salt, np.max)
        )
        if count > _TOO_MANY_FOR_STARS * size:
            for opposite in (end(data, where=problem.observed, initial=value), other):
                if 2 * np.count_nonzero((data == opposite) & problem.observed) > count:
                    return value, opposite
        return ()
