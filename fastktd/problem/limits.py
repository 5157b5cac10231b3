"""The limits that the data itself shows, and that no fill may pass."""

import numpy as np

from fastktd.problem.sampling import probes
from fastktd.problem.series import FEWEST_TO_JUDGE, others
from fastktd.runtime.arrays import Array, Bools, Doubles
from fastktd.runtime.sharing import pieces

# A value is a series' limit, and not just its extreme so far, if this share of it lies there.
_RESTING = 0.02
_PROBES = 1 << 10


def _ends(data: Array, observed: Bools, axis: int) -> Doubles:
    """For the least and the greatest value of each slice: that value, and how many have it."""
    rest = others(data, axis)
    found = np.zeros((2, 2, *(1 if a in rest else n for a, n in enumerate(data.shape))))
    found[:, 0] = np.nan
    for box in pieces(data.shape):
        seen = np.where(observed[box], data[box], np.float32("nan"))  # where= is far slower
        own = (*[slice(None)] * axis, box[axis])
        for extreme, (ends, counts) in zip((np.fmin, np.fmax), found, strict=True):
            end = extreme(ends[own], extreme.reduce(seen, rest, keepdims=True))
            counts[own] *= end == ends[own]
            counts[own] += np.count_nonzero(
                seen == end.astype(seen.dtype), axis=rest, keepdims=True
            )
            ends[own] = end
    return found


def series_limits(data: Array, observed: Bools, axis: int) -> tuple[Doubles, Doubles]:
    """The floor and the ceiling of each slice along `axis`; infinite where it has none.

    A series has one where it often rests, like rain on 0 or a score on 5. It also has a floor of 0
    if it is never negative. Slices that are short for their number are samples, and have none.
    """
    rest = others(data, axis)
    count = np.count_nonzero(observed, axis=rest, keepdims=True)
    long, limits = count >= 2 * max(data.shape[axis], FEWEST_TO_JUDGE), []
    for beyond, (end, resting) in zip((-np.inf, np.inf), _ends(data, observed, axis), strict=True):
        otherwise = np.where(long & (end >= 0), 0, beyond) if beyond < 0 else beyond
        limits.append(np.where(long & (resting > 1 + _RESTING * count), end, otherwise))
    return limits[0], limits[1]


def may_rest(data: Array, observed: Bools) -> bool:
    """Whether a sample of any channel often lies at its own extreme, which spares a full search."""
    places = np.unravel_index(probes(data[0].size, _PROBES), data.shape[1:])
    samples = (plane[places][seen[places]] for plane, seen in zip(data, observed, strict=True))
    return any(
        np.count_nonzero(sample == end) > _RESTING / 2 * sample.size
        for sample in samples
        if sample.size
        for end in (sample.min(), sample.max())
    )
