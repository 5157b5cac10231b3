"""What persists along one axis, like a pixel's character through a series of dates."""

import math
from collections.abc import Sequence

import numpy as np

from fastktd.numerics.interpolation import blur, rough_fill
from fastktd.problem.sampling import probes
from fastktd.problem.series import others
from fastktd.runtime.arrays import Array, Bools, Floats, Shape

_SWEEPS = 3
# Of the blurs that find a slice's broad pattern, in entries.
_WIDTHS = (8, 4, 2)
# Dates are usually fewer than rows or columns, so where little persists the shortest axis is taken.
_HEAD_START = 0.3
# Steps are alike if their mean sizes are within this factor, at so many places.
_ALIKE, _PROBES = 1.6, 256


def _means(values: Floats, seen: Bools, axes: Shape) -> tuple[Array, Array]:
    counts = seen.sum(axes, np.float32, keepdims=True)
    return (values * seen).sum(axes, keepdims=True) / np.maximum(counts, 1), counts


def rejoined(values: Floats, seen: Bools, ordered: Sequence[int]) -> Shape:
    """The shape of a stack of pictures, with dates that are split in two axes put on one.

    Months run on into the next year: the step from the last to the first is like any other.
    """
    shape, axes = list(values.shape), [axis for axis in ordered if values.shape[axis] > 1]
    for outer in (axis for axis in axes if axis + 1 in axes and len(axes) > 3):
        flat = math.prod(shape[:outer]), shape[outer] * shape[outer + 1], -1
        places = probes(math.prod(shape[outer + 2 :]), _PROBES)
        dates, known = (array.reshape(flat)[:_PROBES, :, places] for array in (values, seen))
        pairs = known[:, 1:] & known[:, :-1]
        steps, counts = (np.abs(np.diff(dates, axis=1)) * pairs).sum((0, 2)), pairs.sum((0, 2))
        turns = np.arange(1, flat[1]) % shape[outer + 1] == 0
        across, along = (steps[at].sum() / max(counts[at].sum(), 1) for at in (turns, ~turns))
        if along / _ALIKE < across < along * _ALIKE:
            shape[outer : outer + 2] = 1, flat[1]
            break
    return tuple(shape)


def persistent_axis(values: Floats, seen: Bools) -> int:
    """The axis along which the differences between neighbours on the other axes change least."""
    kept = _HEAD_START * (np.arange(values.ndim) == np.argmin(values.shape))
    for across in range(values.ndim):
        before, after = ((slice(None),) * across + (s,) for s in (slice(-1), slice(1, None)))
        pairs = seen[before] & seen[after]
        detail = (values[after] - values[before]) * pairs
        total = float(np.vdot(detail, detail) / (np.count_nonzero(pairs) + 1)) + 1e-30
        for axis in others(values, across):
            means, counts = _means(detail, pairs, (axis,))
            left = np.square((detail - means) * pairs).sum() + total
            kept[axis] += 1 - left / (np.maximum(counts - 1, 0).sum() + 1) / total
    return int(kept.argmax())


def persistent_part(values: Floats, seen: Bools, axis: int, ordered: Sequence[int]) -> Floats:
    """A level for each slice along `axis`, plus one profile that they all share."""
    rest, profile = [other for other in ordered if other != axis], np.zeros((), np.float32)
    for _ in range(_SWEEPS):
        levels, sizes = _means(values - profile, seen, others(values, axis))
        profile, counts = _means(values - levels, seen, (axis,))
    # Where the slices that saw it change, their mean would have a seam. Their own broad patterns
    # are therefore taken off.
    for width in _WIDTHS if rest else ():
        broad = blur((values - levels - profile) * seen, width, rest)
        broad /= blur(seen.astype(np.float32), width, rest) + np.float32(1e-6)
        profile = _means(values - levels - broad, seen, (axis,))[0]
    return rough_fill(profile, counts > 0, rest) + rough_fill(levels, sizes > 0, ordered)
