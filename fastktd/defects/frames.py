"""Any problem as (series, frames, rows, columns), the one shape that defects are sought in.

Series are channels and the slices of unordered axes. A signal's frames have one row.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Array, Floats, Shape

_SHORTEST = 5  # a shorter axis has too few neighbours to be a side of a frame
_PROBES, _LAG = 1 << 11, 3
# The last axis is time or wavelength if the data changes this many times less along it.
_STILLER = 0.6


def _change(problem: Problem, axis: int) -> float:
    """The mean absolute change over a few steps along `axis`."""
    shape, stride = problem.values.shape, math.prod(problem.values.shape[axis + 1 :])
    places = probes(problem.values.size, _PROBES)
    places = places[places // stride % shape[axis] >= _LAG]
    pair = np.stack([places, places - _LAG * stride])
    here, there = problem.values.ravel()[pair[:, problem.observed.ravel()[pair].all(0)]]
    return float(np.minimum(np.abs(here - there), 1).sum() / max(here.size, 1))


@dataclass(frozen=True)
class Frames:
    """Which axes of a problem are what."""

    series: Shape
    stacked: Shape
    sides: Shape  # one or two

    @classmethod
    def of(cls, problem: Problem, side: int | None = None) -> Self:
        """The last two long ordered axes are the sides, unless `side` must be one of them."""
        shape = problem.values.shape
        ordered = problem.ordered or (max(problem.unordered, key=shape.__getitem__),)
        long = [a for a in ordered if shape[a] >= _SHORTEST] or [
            max(ordered, key=shape.__getitem__)
        ]
        if len(long) > 2:
            *others, last = (_change(problem, axis) for axis in long[-3:])
            long = long[:-1] if last < _STILLER * min(others) else long
        if side is not None and side not in long[-2:]:
            long = sorted([side, long[-1]])
        stacked = sorted(set(ordered) - set(long[-2:]), key=shape.__getitem__)
        series = (axis for axis in range(len(shape)) if axis not in ordered)
        return cls(tuple(series), tuple(stacked), tuple(long[-2:]))

    def inward(self, array: Array) -> Array:
        groups = self.series, self.stacked, self.sides[:-1], self.sides[-1:]
        shape = [math.prod(array.shape[axis] for axis in group) for group in groups]
        return array.transpose(*self.series, *self.stacked, *self.sides).reshape(shape)

    def outward(self, array: Array, shape: Shape) -> Array:
        order = (*self.series, *self.stacked, *self.sides)
        turned = array.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))
        return np.ascontiguousarray(turned)


def sides_of(frames: Array) -> Shape:
    """The axes along which the entries of a frame have neighbours."""
    return (2, 3) if frames.shape[2] > 1 else (3,)


def sampled(frames: Array, count: int = 1 << 13) -> Array:
    """Up to `count` entries of each series, in a row."""
    flat = frames.reshape(len(frames), -1)
    return flat[:, probes(flat.shape[1], count)]


def quantiles(frames: Floats, observed: Array, *shares: float) -> Floats:
    """Of a sample of each series' observed entries, each shaped to broadcast; 0 if it has none."""
    seen = sampled(observed)
    ordered = np.sort(np.where(seen, sampled(frames), np.inf))
    ranks = np.rint(np.outer(np.maximum(seen.sum(1) - 1, 0), shares)).astype(int)
    found = np.nan_to_num(np.take_along_axis(ordered, ranks, 1), posinf=0)
    return found.T[..., None, None, None]


def other_frames(frames: Array) -> tuple[Array, Array]:
    """The two frames nearest to each, of at least three."""
    count = frames.shape[1]
    return frames[:, [2, *range(count - 1)]], frames[:, [*range(1, count), count - 3]]


def step_of(problem: Problem) -> float:
    """The distance between whole numbers in the problem's scale, or 0 if it has fractions."""
    if problem.data.dtype.kind in "fc":
        sample = problem.data.flat[probes(problem.data.size, _PROBES)].real
        if (np.rint(sample) != sample)[np.isfinite(sample)].any():
            return 0.0
    return 1 / problem.scaling.scale
