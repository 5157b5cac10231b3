"""Series on very different scales, along unordered axes, each with noise on its own scale."""

import math
from typing import Any

import numpy as np

from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Doubles, Floats

_SAMPLES = 512  # second differences taken from each series
_FEWEST = 16
# Series are on scales of their own if the roughest is this many times as rough as the smoothest.
_UNLIKE = 30


def roughness(problem: Problem) -> Doubles:
    """Each series' mean absolute second difference, shaped to broadcast against the values.

    It is 0 for a series with too few observed neighbours.
    """
    shape = problem.values.shape
    ordered = [axis for axis in range(1, len(shape)) if axis not in problem.unordered]
    result = np.zeros([1 if axis in ordered else n for axis, n in enumerate(shape)])
    ordered.sort(key=shape.__getitem__)
    room = [shape[axis] - 2 * (axis == ordered[-1]) for axis in ordered]
    if not ordered or math.prod(room) < _FEWEST:
        return result
    count = min(math.prod(room), _SAMPLES)
    drawn = np.random.default_rng(0).choice(math.prod(room), count, replace=False)
    *across, along = (places[:, None] for places in np.unravel_index(drawn, room))
    triples: tuple[Any, ...] = (..., *across, along + np.arange(3))
    values, seen = (
        np.moveaxis(array, ordered, range(-len(ordered), 0))[triples]
        for array in (problem.values, problem.observed)
    )
    whole = seen.all(-1)
    sums, counts = (np.abs(np.diff(values, 2)[..., 0]) * whole).sum(-1), whole.sum(-1)
    return result + np.where(counts < _FEWEST, 0, sums / counts.clip(1)).reshape(result.shape)


def unlike(levels: Doubles) -> bool:
    """Whether these roughnesses call for a noise level for each series."""
    return any(row.any() and row.max() > _UNLIKE * row[row > 0].min() for row in levels)


def keep_in_range(estimate: Floats, problem: Problem) -> None:
    """Clip each series of `estimate` to the range of its observed entries."""
    axes = problem.ordered or (1 + int(np.argmax(estimate.shape[1:])),)
    values, seen = problem.values, problem.observed | ~problem.observed.any(axes, keepdims=True)
    low = values.min(axes, keepdims=True, where=seen, initial=np.inf)
    high = values.max(axes, keepdims=True, where=seen, initial=-np.inf)
    np.clip(estimate, low, high, out=estimate, where=problem.observed)
