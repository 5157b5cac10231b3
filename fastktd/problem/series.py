"""The series of a table, which are its slices along one axis, and which axes have them."""

from collections.abc import Sequence

import numpy as np

from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats

#: Fewer entries than this say nothing about a series' scale.
FEWEST_TO_JUDGE = 8
# Slices are in different units if their variances typically jump by the first factor from one to
# the next, and are usually smaller than those along the other axes by the second.
_JUMP, _UNITS_APART = 8, 100
_PROBES = 1 << 10


def others(array: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis)


def sums(array: Array, axis: int) -> Doubles:
    return array.sum(others(array, axis), np.float64, keepdims=True)


def moments(values: Floats, observed: Bools, axis: int) -> tuple[Doubles, Doubles, Doubles]:
    """Each series' count, mean and variance."""
    count = sums(observed, axis)
    mean = sums(values, axis) / np.maximum(count, 1)
    squares = values - mean.astype(np.float32)
    squares *= observed
    np.square(squares, out=squares)
    return count, mean, sums(squares, axis) / np.maximum(count - 1, 1)


def inner_spread(values: Floats, observed: Bools, axis: int) -> float:
    variance = moments(values, observed, axis)[2]
    return float(np.median(np.log(variance[variance > 0]))) if variance.any() else np.inf


def channels_differ(values: Floats, observed: Bools) -> bool:
    """Whether a sample of the channels shows them to be in different units."""
    places = probes(values[0].size, _PROBES)
    sample = values.reshape(len(values), -1)[:, places]
    seen = observed.reshape(len(values), -1)[:, places]
    return len(values) > 1 and bool(unit_axes(sample, seen, [1]))


def unit_axes(values: Floats, observed: Bools, unordered: Sequence[int]) -> list[int]:
    """The axes, other than the `unordered` ones, whose slices are in different units.

    In samples × quantities, it is natural to call only the samples unordered.
    """
    found = []
    for axis, length in enumerate(values.shape):
        if axis in unordered or not 1 < length <= values.size / FEWEST_TO_JUDGE:
            continue
        count, _, variance = moments(values, observed, axis)
        logs = np.log(variance[(variance > 0) & (count >= FEWEST_TO_JUDGE)])
        if logs.size < max(2, length / 2) or np.sqrt(np.mean(np.diff(logs) ** 2)) < np.log(_JUMP):
            continue
        across = unordered or others(values, axis)
        within = min(inner_spread(values, observed, other) for other in across)
        # Channels have their own offsets already, so only their scales can tell.
        apart = np.ptp(logs) if axis == 0 else within - np.median(logs)
        if np.log(_UNITS_APART) < apart < np.inf:
            found.append(axis)
    return found
